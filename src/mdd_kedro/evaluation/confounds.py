"""Whether predictions follow a covariate among people of the same diagnosis."""

import numpy as np
import pandas as pd
from scipy import stats

from mdd_kedro.arrays import Array
from mdd_kedro.evaluation.inference import holm
from mdd_kedro.evaluation.metrics import with_people
from mdd_kedro.harmonize.covariate_model import MISSING_DATA, columns_of, missing_terms, varying


def _residual(target: Array, design: Array) -> tuple[float, int]:
    """The sum of squares that least squares leaves, and its degrees of freedom."""
    coefficients, _, rank, _ = np.linalg.lstsq(design, target)
    return float(np.square(target - design @ coefficients).sum()), len(target) - int(rank)


def _partial_f_test(table: pd.DataFrame, confound: str, column: str) -> tuple[float, float]:
    """Regress the rank of the probability on diagnosis, without and with the confound."""
    rank = stats.rankdata(table["probability"])
    base = np.column_stack([np.ones(len(table)), table["label"]])
    if confound == MISSING_DATA:
        added = missing_terms(table)
    elif not pd.api.types.is_numeric_dtype(table[column]):
        added = pd.get_dummies(table[column], drop_first=True).to_numpy(float)
    else:
        level = stats.rankdata(table[column]) / len(table) - 0.5
        added = np.column_stack([level, level**2])
    before, freedom_before = _residual(rank, base)
    after, freedom = _residual(rank, np.hstack([base, added]))
    if freedom < 1 or freedom == freedom_before or before < 1e-9:
        return np.nan, np.nan
    f = (before - after) / (freedom_before - freedom) / max(after / freedom, 1e-12)
    return 1 - after / before, float(stats.f.sf(f, freedom_before - freedom, freedom))


def confound_tests(predictions: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    """Holm's correction runs over the confounds of each model. A test that cannot be made is NaN."""
    rows = []
    for model, table in with_people(predictions, subjects).groupby("model", sort=False):
        independent = table.drop_duplicates(["unit", "label"])
        for confound in varying(table):
            column = columns_of(table, confound)[0]
            known = independent.dropna(subset=column)
            rows.append((model, confound, *_partial_f_test(known, confound, column)))
    tests = pd.DataFrame(rows, columns=["model", "confound", "partial_r2", "p"])
    return tests.assign(p_holm=tests.groupby("model")["p"].transform(holm))
