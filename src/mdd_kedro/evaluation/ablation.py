"""What each modality adds: a model with each alone, and with all but each."""

import pandas as pd

from mdd_kedro.evaluation.inference import difference_test, holm
from mdd_kedro.evaluation.populations import Scoring
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.validation.ablation import variants
from mdd_kedro.validation.model import Model

ALL = "all"
_OF_LOSS = {"difference": "loss", "ci_low": "loss_low", "ci_high": "loss_high"}


def ablation_table(
    model: Model, predictions: pd.DataFrame, ablated: pd.DataFrame, subjects: pd.DataFrame
) -> pd.DataFrame:
    """``loss`` is what a variant loses against the whole model, among the people whom both score.

    Holm's correction runs over the modalities, for each metric and sort of variant.
    """
    by_name = {variant.name: variant for variant in variants(model)}
    whole = predictions[predictions["model"] == model.name].assign(model=ALL)
    parts = ablated[ablated["model"] == model.name].assign(model=lambda own: own["variant"])
    reads = {ALL: model.reads} | {name: variant.reads for name, variant in by_name.items()}
    scoring = Scoring(pd.concat([whole, parts.drop(columns="variant")]), subjects, reads)
    verdicts = scoring.verdicts.set_index("model")["verdict"]
    rows = []
    for name, metrics in scoring.scored.items():
        variant = by_name.get(name)
        shared = scoring.on_shared(ALL, name)
        for metric in yardstick(subjects).main[:2]:
            low, high = metrics[metric].interval()
            test = difference_test(shared[ALL][metric], shared[name][metric]) if variant else {}
            rows.append(
                {
                    "model": model.name,
                    "variant": variant.how if variant else ALL,
                    "modality": variant.modality if variant else None,
                    "metric": metric,
                    "n_subjects": metrics[metric].subjects,
                    "mean": metrics[metric].estimate.value,
                    "ci_low": low,
                    "ci_high": high,
                    "verdict": verdicts[name],
                    **{ours: test.get(theirs) for theirs, ours in _OF_LOSS.items()},
                    "p_corrected": test.get("p_corrected"),
                }
            )
    table = pd.DataFrame(rows)
    return table.assign(p_holm=table.groupby(["metric", "variant"])["p_corrected"].transform(holm))
