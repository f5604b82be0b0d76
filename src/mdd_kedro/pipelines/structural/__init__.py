"""The ViT of each fold, its region embeddings, and the graphs they form (section 4.1)."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.pipelines.structural import nodes


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                nodes.train_vits, ["plan", "harmonizers", "params:vit"], "vits", name="train_vits"
            ),
            Node(
                nodes.connect_embeddings,
                ["vits", "params:graph"],
                "structural_graphs",
                name="connect_embeddings",
            ),
        ]
    )
