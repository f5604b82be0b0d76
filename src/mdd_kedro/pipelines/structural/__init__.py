"""The ViT of each fold, its region embeddings, and the graphs they form (section 4.1)."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.engine.stage import Entries, Stage
from mdd_kedro.pipelines.fitting import fit_stage
from mdd_kedro.pipelines.plan import Plan


def train_vits(plan: Plan, cache: Stage, harmonizers: Entries) -> Entries:
    """Train each fold's ViT, and keep its embeddings of every subject."""
    return fit_stage("vits", plan, cache, harmonizers=harmonizers)


def connect_embeddings(plan: Plan, cache: Stage, harmonizers: Entries, vits: Entries) -> Entries:
    """Join each region to those whose embeddings are most like its own (Algorithm 1)."""
    return fit_stage("structural_graphs", plan, cache, harmonizers=harmonizers, vits=vits)


def create_pipeline() -> Pipeline:
    inputs = ["plan", "cache", "harmonizers"]
    return Pipeline(
        [
            Node(train_vits, inputs, "vits", name="train_vits"),
            Node(
                connect_embeddings,
                [*inputs, "vits"],
                "structural_graphs",
                name="build_structural_graphs",
            ),
        ]
    )
