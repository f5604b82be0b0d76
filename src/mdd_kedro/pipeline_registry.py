"""Each pipeline comes with every node it depends on, so that asking for one is enough."""

from kedro.pipeline import Pipeline

from mdd_kedro.pipelines import (
    audit,
    evaluation,
    explain,
    export,
    final_model,
    functional,
    fusion,
    learning_curve,
    predict,
    preprocessing,
    structural,
)
from mdd_kedro.pipelines.evaluation.reporting import OF_OTHER_PIPELINES


def _boxed(name: str, own: Pipeline) -> Pipeline:
    """One box in Kedro-Viz. Its datasets keep their names."""
    return Pipeline(own, namespace=name, prefix_datasets_with_namespace=False)


def _with_ancestors(own: Pipeline, study: Pipeline) -> Pipeline:
    return own + study.to_outputs(*(own.inputs() & study.all_outputs()))


def register_pipelines() -> dict[str, Pipeline]:
    parts = {
        "preprocessing": preprocessing.create_pipeline(),
        "structural": structural.create_pipeline(),
        "functional": functional.create_pipeline(),
        "fusion": fusion.create_pipeline(),
    }
    boxes = {name: _boxed(name, own) for name, own in parts.items()}
    training = Pipeline(boxes.values())
    study = training + _boxed("evaluation", evaluation.create_pipeline())

    def reported(own: Pipeline) -> Pipeline:
        further_tables = sorted(own.all_outputs() & set(OF_OTHER_PIPELINES))
        # Kedro-Viz takes two nodes of one name for the same, and would hide these in the box.
        return training + own + evaluation.create_pipeline(further_tables, "evaluation_")

    return {name: _with_ancestors(own, training) for name, own in boxes.items()} | {
        "__default__": study,
        "evaluation": reported(Pipeline([])),  # with its box open
        "audit": _with_ancestors(audit.create_pipeline(), study),
        "explain": reported(explain.create_pipeline()),
        "learning_curve": reported(learning_curve.create_pipeline()),
        "export": _with_ancestors(export.create_pipeline(), study),
        "final_model": study + final_model.create_pipeline(Pipeline(parts.values())),
        "predict": predict.create_pipeline(),
        "calibrate": predict.create_calibration(),
    }
