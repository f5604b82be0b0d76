"""The tables that a journal asks for: who was studied, and how far predictions can be taken as they are."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro.data.cohort.people import first_scans, own_covariates
from mdd_kedro.data.cohort.question import Question, contrasts
from mdd_kedro.evaluation.estimates import Z_95
from mdd_kedro.evaluation.inference import REUSE
from mdd_kedro.validation.links import fit_link

_NO_ESTIMATE = 10  # so wide an interval comes from predictions that hardly differ, or never err
_PHENOTYPES = {
    "age": "Age, years",
    "sex": "Sex",
    "mean_fd": "Mean FD, mm",
    "episode": "Episode",
    "medication": "Medication",
}


def _mean_and_sd(values: "pd.Series[float]") -> str:
    if values.count() < 2:  # one person's value is not shown
        return "\u2013"
    digits = int(np.clip(1 - np.floor(np.log10(values.std() or 1)), 0, 4))
    return f"{values.mean():,.{digits}f} ± {values.std():,.{digits}f}"


def _count(is_so: "pd.Series[bool]") -> str:
    return f"{is_so.sum()} ({is_so.mean():.0%})" if len(is_so) else "\u2013"


def _rows(title: str, columns: list[pd.Series]) -> Iterator[tuple[str, list[str]]]:
    """``columns`` has each group's values, and last everyone's."""
    everyone = columns[-1]
    if pd.api.types.is_numeric_dtype(everyone):
        yield title, list(map(_mean_and_sd, columns))
    else:
        for level in sorted(everyone.dropna().unique()):
            yield f"{title}: {level.removeprefix('is ')}", [_count(one == level) for one in columns]
    if everyone.isna().any():
        yield f"{title}: not recorded", [_count(one.isna()) for one in columns]


def by_group(subjects: pd.DataFrame) -> dict[str, Any]:
    """Table 1: each class's characteristics, or for a score those of its lower and upper half."""
    people = first_scans(subjects)
    question = Question.of(subjects)
    titles = _PHENOTYPES | {column: name for name, column in own_covariates(subjects).items()}
    headings = question.headings
    groups = [people[people["label"] == label] for label in question.shown_labels]
    if question.is_score:
        is_high = people["label"] > people["label"].median()
        headings = [f"{question.target}: {half} half" for half in ("lower", "upper")]
        groups = [people[~is_high], people[is_high]]
        titles = ({} if question.target in titles else {"label": question.target}) | titles
    groups.append(people)
    rows = [("People", [str(len(group)) for group in groups])]
    for column, title in titles.items():
        if column in people and people[column].notna().any():
            rows += _rows(title, [group[column] for group in groups])
    return {"headings": [*headings, "All"], "rows": rows}


def _slope(table: pd.DataFrame) -> tuple[float, float, float]:
    """Regress the label on the score. Each fold has an intercept, since each model has its own."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    question = Question.of(table)
    label = table["label"].to_numpy()
    link = fit_link(question, label)
    score = link.scores_for(table[question.outputs[0]].to_numpy(float))[:, 0]
    varies = table.groupby("fold")["label"].transform("nunique").to_numpy() > 1
    folds = pd.get_dummies(table["fold"][varies]).to_numpy(float)
    design = np.column_stack([score[varies], folds])
    if not varies.any() or np.linalg.matrix_rank(design, 1e-6) < design.shape[1]:
        return np.nan, np.nan, np.nan
    family = families.Gaussian() if question.is_score else families.Binomial()
    weights = table["weight"].to_numpy()[varies]
    with warnings.catch_warnings(action="ignore"):  # of separation, which the interval shows
        fit = GLM(link.code(label)[varies, 0], design, family, freq_weights=weights).fit()
    margin = Z_95 * fit.bse[0] * REUSE**0.5
    if not margin < _NO_ESTIMATE:
        return np.nan, np.nan, np.nan
    return fit.params[0], fit.params[0] - margin, fit.params[0] + margin


def calibration_slopes(tested: pd.DataFrame) -> dict[str, list[float]]:
    """By model, from ``with_people`` rows: the slope and its 95% interval, averaged over classes."""
    return {
        str(model): np.mean([_slope(one) for one in contrasts(table)], 0).tolist()
        for model, table in tested.groupby("model", sort=False)
    }
