"""Connectivity, and each fold's graphs of it (section 4.2)."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.pipelines.functional import nodes


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                nodes.correlate_regions, "region_series", "connectivity", name="correlate_regions"
            ),
            Node(
                nodes.connect_regions,
                ["plan", "harmonizers", "params:graph"],
                "functional_graphs",
                name="connect_regions",
            ),
        ]
    )
