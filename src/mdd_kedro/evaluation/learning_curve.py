"""Performance against the number of training subjects. Every size is tested on the same people."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import unit_numbers
from mdd_kedro.data.cohort.question import FEWEST_OF_A_CLASS, smallest_class
from mdd_kedro.estimators.registry import among
from mdd_kedro.evaluation.inference import difference_test
from mdd_kedro.evaluation.populations import Scoring
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.fold import predict_folds
from mdd_kedro.validation.model import Model, lead_model
from mdd_kedro.validation.splits import Split, hold_out, levels


def curve_models(models: list[Model], subjects: pd.DataFrame, params: Parameters) -> list[Model]:
    """Those that ``learning_curve.models`` names; or the cheap ones; or else the headline's."""
    possible = [model for model in models if model.stacks is None]
    if params.learning_curve.models:
        return among(possible, params.learning_curve.models, "learning_curve.models")
    cheap = [model for model in possible if model.is_linear_baseline or model.is_ablated]
    return cheap or [lead_model(possible, subjects, params)]


def subset(subjects: pd.DataFrame, split: Split, share: float) -> Array:
    """About ``share`` of the fold's known rows, from each site and level alike and with groups whole.

    A larger share holds every smaller one.
    """
    rng = np.random.default_rng([split.seed, 7])
    known = subjects.iloc[split.known].assign(unit=unit_numbers(subjects)[split.known])
    known = known.assign(level=levels(known))
    units = known.drop_duplicates("unit").sample(frac=1, random_state=rng)
    strata = units.groupby(["site", "level"])["unit"]
    offset = strata.transform(lambda _: rng.random())
    within_site = (strata.cumcount() + offset) / strata.transform("size")
    place = within_site.groupby(units["level"]).rank(method="first", pct=True)
    return np.asarray(split.known[known["unit"].isin(units["unit"][place <= share]).to_numpy()])


def is_enough(subjects: pd.DataFrame, splits: list[Split], share: float) -> bool:
    """Whether every fold's subset has a few independent people of each class."""
    subsets = (subjects.iloc[subset(subjects, split, share)] for split in splits)
    units = (own.iloc[np.unique(unit_numbers(own), return_index=True)[1]] for own in subsets)
    return all(smallest_class(own) >= FEWEST_OF_A_CLASS for own in units)


def predict_from_fewer(
    sample: Sample, split: Split, share: float, models: list[Model], params: Parameters
) -> pd.DataFrame:
    """The fold's predictions, if only that share of its known subjects had been recruited."""
    rows = np.union1d(subset(sample.subjects, split, share), split.test)
    fewer = sample.select(rows)
    test = np.searchsorted(rows, split.test)
    own = hold_out(
        fewer.subjects, split.fold, split.repeat, params.seed, test, params.cv.validation_share
    )
    return predict_folds(fewer, [own], models, params)


def _training_size(
    model: Model, subjects: pd.DataFrame, splits: list[Split], share: float
) -> float:
    served = model.serves(subjects)
    return float(np.mean([served[subset(subjects, split, share)].sum() for split in splits]))


def curve_table(
    predictions: Mapping[float, pd.DataFrame],
    subjects: pd.DataFrame,
    splits: list[Split],
    models: list[Model],
) -> pd.DataFrame:
    """``predictions`` are by share, the study's own under 1. ``gain`` is what the whole adds to a share."""
    rows = []
    for model in models:
        by_name = {
            f"{share:g}": own[own["model"] == model.name]
            for share, own in sorted(predictions.items())
        }
        renamed = pd.concat(own.assign(model=name) for name, own in by_name.items())
        scoring = Scoring(renamed, subjects, dict.fromkeys(by_name, model.reads))
        for name, metrics in scoring.scored.items():
            size = round(_training_size(model, subjects, splits, float(name)))
            shared = scoring.on_shared("1", name) if name != "1" else {}
            for metric in yardstick(subjects).main:
                test = difference_test(shared["1"][metric], shared[name][metric]) if shared else {}
                low, high = metrics[metric].interval()
                rows.append(
                    {
                        "model": model.name,
                        "share": float(name),
                        "n_train": size,
                        "metric": metric,
                        "mean": metrics[metric].estimate.value,
                        "ci_low": low,
                        "ci_high": high,
                        "gain": test.get("difference"),
                        "gain_low": test.get("ci_low"),
                        "gain_high": test.get("ci_high"),
                    }
                )
    return pd.DataFrame(rows)
