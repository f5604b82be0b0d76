"""What drove each fold's models, judged on that fold's test subjects."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.pipelines.explain import groups, nodes


def create_pipeline() -> Pipeline:
    tables = [
        "region_importance",
        "connection_importance",
        "modality_importance",
        "network_importance",
        "cross_attention_weights",
    ]
    return Pipeline(
        [
            Node(
                nodes.attribute_folds,
                ["plan", "cache", "fits"],
                "attributions",
                name="attribute_folds",
            ),
            Node(
                nodes.locate_regions,
                ["candidates", "atlases", "params:atlas_dir"],
                "located_atlases",
                name="locate_regions",
            ),
            Node(
                nodes.tabulate_importance,
                ["plan", "attributions", "located_atlases", "verdicts"],
                tables,
                name="tabulate_importance",
            ),
            Node(
                nodes.paint_maps,
                ["cache", "region_importance", "located_atlases"],
                "painted_maps",
                name="paint_maps",
            ),
            Node(
                groups.compare_groups, ["plan", "cache"], "described_groups", name="compare_groups"
            ),
            Node(
                groups.tabulate_groups,
                ["plan", "described_groups"],
                ["group_differences", "network_components"],
                name="tabulate_groups",
            ),
            Node(nodes.publish_maps, "painted_maps", "importance_maps", name="publish_maps"),
        ]
    )
