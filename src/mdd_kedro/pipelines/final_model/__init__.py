"""The study's own training nodes once more, on one fold that holds everyone, and then a bundle."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.pipelines.final_model import nodes


def create_pipeline(study: Pipeline) -> Pipeline:
    training = study.from_inputs("plan").to_outputs("fold_models")
    parameters = {name for name in training.inputs() if name.startswith("params:")}
    fitted = ["final.plan", "final.harmonizers", "final.vits", "final.fold_models"]
    return Pipeline(
        [
            Node(nodes.plan_final_fit, "plan", "final.plan", name="plan_final_fit"),
            Pipeline(training, namespace="final", parameters=parameters),
            Node(
                nodes.assemble_bundles,
                [*fitted, "atlases", "candidates", "summary"],
                "bundles",
                name="assemble_bundles",
            ),
            Node(
                nodes.describe_models,
                ["plan", "bundles", "params:tracking"],
                "mlflow_models",
                name="track_bundles",
            ),
        ]
    )
