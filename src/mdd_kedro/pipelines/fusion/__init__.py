"""Every model on every fold (sections 4.3 and 4.4), their predictions, and their MLflow runs."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.pipelines.fusion import ensembles, nodes, tracking


def create_pipeline() -> Pipeline:
    graphs = ["harmonizers", "vits", "structural_graphs", "functional_graphs"]
    return Pipeline(
        [
            Node(nodes.gather_graphs, ["plan", *graphs], "graphs", name="gather_graphs"),
            Node(
                nodes.train_networks,
                ["plan", "graphs", "params:fusion"],
                "networks",
                name="train_networks",
            ),
            Node(
                nodes.fit_baselines,
                ["plan", "params:harmonization"],
                "baselines",
                name="fit_baselines",
            ),
            Node(
                ensembles.fit_ensembles,
                ["plan", "params:ensemble"],
                "ensembles",
                name="fit_ensembles",
            ),
            Node(
                ensembles.stack_atlases,
                ["plan", "ensembles"],
                "atlas_ensembles",
                name="stack_atlases",
            ),
            Node(
                nodes.gather_models,
                ["networks", "baselines", "ensembles", "atlas_ensembles"],
                "fold_models",
                name="gather_models",
            ),
            Node(
                nodes.collect_predictions,
                ["plan", "fold_models"],
                ["predictions", "all_predictions"],
                name="collect_predictions",
            ),
            Node(
                tracking.describe_runs,
                ["plan", "fold_models", "vits", "all_predictions", "params:tracking"],
                "mlflow_runs",
                name="track_runs",
            ),
        ]
    )
