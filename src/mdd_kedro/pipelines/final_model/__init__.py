"""The study's own training nodes once more, on one fold that holds everyone, and then a bundle."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.pipelines.final_model import nodes


def create_pipeline(study: Pipeline) -> Pipeline:
    training = study.from_inputs("plan").to_outputs("fits")
    of_study = ["candidates", "predictions", "summary", "verdicts"]
    final = training + Pipeline(
        [
            Node(nodes.plan_final_fit, "study_plan", "plan", name="plan_final_fit"),
            Node(
                nodes.assemble_bundles,
                ["plan", "fits", *of_study],
                "bundles",
                name="assemble_bundles",
            ),
            Node(nodes.describe_models, ["plan", "bundles"], "mlflow_models", name="track_bundles"),
        ]
    )
    return Pipeline(
        final,
        namespace="final",
        inputs={"study_plan": "plan"} | {name: name for name in ("cache", *of_study)},
        outputs={"bundles", "mlflow_models"},
    )
