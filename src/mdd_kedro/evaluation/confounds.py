"""Whether predictions follow a covariate among people of the same class or score."""

import numpy as np
import pandas as pd
from scipy import stats

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.evaluation.inference import holm
from mdd_kedro.evaluation.metrics import with_people
from mdd_kedro.harmonize.covariate_model import MISSING_DATA, columns_of, missing_terms, varying


def _residual(target: Array, design: Array) -> tuple[float, int]:
    """The sum of squares that least squares leaves, and its degrees of freedom."""
    coefficients, _, rank, _ = np.linalg.lstsq(design, target)
    return float(np.square(target - design @ coefficients).sum()), len(target) - int(rank)


def _curve(values: pd.Series) -> Array:
    level = stats.rankdata(values) / len(values) - 0.5
    return np.column_stack([level, level**2])


def _partial_f_test(table: pd.DataFrame, output: str, confound: str) -> tuple[float, float]:
    """Regress the rank of the prediction on the label, without and with the confound."""
    column = columns_of(table, confound)[0]
    table = table.drop_duplicates(["unit", "level"]).dropna(subset=column)
    rank = stats.rankdata(table[output])
    own = _curve(table["label"]) if Question.of(table).is_score else pd.get_dummies(table["label"])
    base = np.column_stack([np.ones(len(table)), own])
    if confound == MISSING_DATA:
        added = missing_terms(table)
    elif not pd.api.types.is_numeric_dtype(table[column]):
        added = pd.get_dummies(table[column], drop_first=True).to_numpy(float)
    else:
        added = _curve(table[column])
    before, freedom_before = _residual(rank, base)
    after, freedom = _residual(rank, np.hstack([base, added]))
    if freedom < 1 or freedom == freedom_before or before < 1e-9:
        return np.nan, np.nan
    f = (before - after) / (freedom_before - freedom) / max(after / freedom, 1e-12)
    return 1 - after / before, float(stats.f.sf(f, freedom_before - freedom, freedom))


def confound_tests(predictions: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    """Holm's correction runs over the confounds of each model. A test that cannot be made is NaN.

    Of several classes, the one that follows the confound most is given, under Bonferroni's correction.
    """
    question = Question.of(subjects)
    rows = []
    for model, table in with_people(predictions, subjects).groupby("model", sort=False):
        table = table.assign(level=0 if question.is_score else table["label"])
        for confound in varying(table):
            each = [_partial_f_test(table, output, confound) for output in question.outputs]
            share, p = min(each, key=lambda test: np.nan_to_num(test[1], nan=np.inf))
            rows.append((model, confound, share, np.minimum(p * len(each), 1)))
    tests = pd.DataFrame(rows, columns=["model", "confound", "partial_r2", "p"])
    return tests.assign(p_holm=tests.groupby("model")["p"].transform(holm))
