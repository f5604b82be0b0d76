"""Each pipeline comes with every node it depends on, so that asking for one is enough."""

from kedro.pipeline import Pipeline

from mdd_kedro.pipelines import audit, evaluation, functional, fusion, preprocessing, structural


def _with_ancestors(own: Pipeline, study: Pipeline) -> Pipeline:
    needed = own.inputs() & study.all_outputs()
    return own + study.to_outputs(*needed)


def register_pipelines() -> dict[str, Pipeline]:
    parts = {
        "preprocessing": preprocessing.create_pipeline(),
        "structural": structural.create_pipeline(),
        "functional": functional.create_pipeline(),
        "fusion": fusion.create_pipeline(),
        "evaluation": evaluation.create_pipeline(),
    }
    study = Pipeline(parts.values())
    parts["evaluation"] += parts["fusion"]  # whatever it trains is tracked, too
    parts["audit"] = audit.create_pipeline()
    return {"__default__": study} | {
        name: _with_ancestors(own, study) for name, own in parts.items()
    }
