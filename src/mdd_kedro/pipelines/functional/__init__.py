"""Each fold's graphs of connectivity (section 4.2), and of any other matrices."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.pipelines.fitting import fit_stage
from mdd_kedro.pipelines.plan import Plan


def connect_regions(plan: Plan, cache: Stage, harmonizers: Entries) -> Entries:
    """Build the graphs that need no ViT, as Algorithm 2 does from harmonised connectivity."""
    return fit_stage("functional_graphs", plan, cache, harmonizers=harmonizers)


def create_pipeline() -> Pipeline:
    inputs = ["plan", "cache", "harmonizers"]
    return Pipeline(
        [Node(connect_regions, inputs, "functional_graphs", name="build_functional_graphs")]
    )
