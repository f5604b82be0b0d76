"""Every model on every fold (sections 4.3 and 4.4), their predictions, and their MLflow runs."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.pipelines.fusion import nodes, tracking

_SHARED = ["harmonizers", "vits", "structural_graphs", "functional_graphs"]
_MODELS = ["networks", "baselines", "ensembles", "atlas_ensembles", "estimators"]


def create_pipeline() -> Pipeline:
    alone = ["plan", "cache"]
    with_shared = {name: name for name in (*alone, *_SHARED)}
    every_stage = {name: name for name in (*_SHARED, *_MODELS)}
    return Pipeline(
        [
            Node(nodes.train_networks, with_shared, "networks", name="train_graph_networks"),
            Node(nodes.fit_baselines, alone, "baselines", name="fit_baselines"),
            Node(nodes.fit_ensembles, alone, "ensembles", name="fit_ensembles"),
            Node(
                nodes.stack_atlases, [*alone, "ensembles"], "atlas_ensembles", name="stack_atlases"
            ),
            Node(nodes.fit_estimators, with_shared, "estimators", name="fit_declared_models"),
            Node(nodes.gather_fits, every_stage, "fits", name="gather_fits"),
            Node(
                nodes.collect_predictions,
                ["plan", "fits"],
                ["predictions", "all_predictions"],
                name="collect_predictions",
            ),
            Node(
                tracking.describe_runs,
                ["plan", "fits", "all_predictions", "predictions"],
                "mlflow_runs",
                name="log_to_mlflow",
            ),
        ]
    )
