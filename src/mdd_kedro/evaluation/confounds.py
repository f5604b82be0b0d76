"""Whether predictions follow site, age, sex or motion among people of the same diagnosis."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from mdd_kedro.evaluation.inference import holm
from mdd_kedro.evaluation.subgroups import with_phenotypes

_CONFOUNDS = {"site": "site", "age": "age", "sex": "sex", "motion": "mean_fd"}


def _partial_f_test(table: pd.DataFrame, column: str) -> tuple[float, float]:
    """Regress the rank of the probability on diagnosis, without and with the confound."""
    from statsmodels.regression.linear_model import OLS

    rank, base = (
        rankdata(table["probability"]),
        np.column_stack([np.ones(len(table)), table["label"]]),
    )
    if column in ("site", "sex"):
        added = pd.get_dummies(table[column], drop_first=True).to_numpy(float)
    else:
        level = rankdata(table[column]) / len(table) - 0.5
        added = np.column_stack([level, level**2])
    without, full = OLS(rank, base).fit(), OLS(rank, np.hstack([base, added])).fit()
    if full.df_resid < 1 or full.df_resid == without.df_resid or without.ssr < 1e-9:
        return np.nan, np.nan
    return 1 - full.ssr / without.ssr, float(full.compare_f_test(without)[1])


def confound_tests(predictions: pd.DataFrame, subjects: pd.DataFrame) -> pd.DataFrame:
    """Holm's correction runs over the confounds of each model."""
    rows = []
    for model, table in with_phenotypes(predictions, subjects).groupby("model", sort=False):
        for confound, column in _CONFOUNDS.items():
            if column in table and table[column].nunique() > 1:
                rows.append(
                    (model, confound, *_partial_f_test(table.dropna(subset=column), column))
                )
    tests = pd.DataFrame(rows, columns=["model", "confound", "partial_r2", "p"])
    return tests.assign(p_holm=tests.groupby("model")["p"].transform(holm))
