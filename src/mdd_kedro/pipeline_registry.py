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


def _with_ancestors(own: Pipeline, study: Pipeline) -> Pipeline:
    return own + study.to_outputs(*(own.inputs() & study.all_outputs()))


def register_pipelines() -> dict[str, Pipeline]:
    parts = {
        "preprocessing": preprocessing.create_pipeline(),
        "structural": structural.create_pipeline(),
        "functional": functional.create_pipeline(),
        "fusion": fusion.create_pipeline(),
        "evaluation": evaluation.create_pipeline(),
    }
    study = Pipeline(parts.values())
    return {name: _with_ancestors(own, study) for name, own in parts.items()} | {
        "__default__": study,
        "evaluation": study,  # it needs every model, and whatever is trained is tracked
        "audit": _with_ancestors(audit.create_pipeline(), study),
        "explain": study + explain.create_pipeline(),
        "learning_curve": study + learning_curve.create_pipeline(),
        "export": _with_ancestors(export.create_pipeline(), study),
        "final_model": study + final_model.create_pipeline(study),
        "predict": predict.create_pipeline(),
        "calibrate": predict.create_calibration(),
    }
