"""What a model's result shows. Every sentence of judgement that a user reads comes from here."""

import math

import pandas as pd

from mdd_kedro.errors import listed
from mdd_kedro.evaluation.design import Design
from mdd_kedro.evaluation.yardstick import yardstick

EVIDENCE = "evidence"
NO_EVIDENCE = "no evidence"
CONFOUNDED = "confounded"

Interval = tuple[float, float, float]
"""A value, and the ends of its 95% interval."""


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def judge(design: Design, adjusted: Interval, plain: Interval) -> tuple[str, str]:
    """Return the verdict and its reason. Only an interval wholly above chance is evidence."""
    value, low, high = adjusted
    metric = yardstick(design.question)
    target = design.question.target
    if design.is_inseparable:
        cause = _sentence(design.describe())
        return CONFOUNDED, f"{cause} No result on this cohort can be put down to {target}."
    if not all(map(math.isfinite, adjusted)):
        return (
            NO_EVIDENCE,
            f"Too few people are comparable for an adjusted {metric.name} to be computed.",
        )
    among = f"Among people alike in {listed(design.covariates)}, " if design.covariates else ""
    found = _sentence(
        f"{among}its {metric.name} is {value:.2f} (95% interval {low:.2f} to {high:.2f})"
    )
    if low > metric.chance:
        return EVIDENCE, f"{found} That is above chance."
    if design.is_weak:
        cause = _sentence(design.describe())
        return CONFOUNDED, f"{cause} {found} So few cannot separate {target} from that difference."
    if plain[1] > metric.chance and design.uneven:
        cause = f"Its plain {metric.name} of {plain[0]:.2f} may come from {listed(design.uneven)}"
        return NO_EVIDENCE, f"{found} That is not reliably above chance. {cause}."
    return NO_EVIDENCE, f"{found} That is not reliably above chance."


def verdict_table(summary: pd.DataFrame, design: Design) -> pd.DataFrame:
    """One verdict for each model of the summary."""
    names = yardstick(design.question).main[:2]
    rows = []
    for model, metrics in summary.groupby("model", sort=False):
        ends = metrics.set_index("metric")[["mean", "ci_low", "ci_high"]]
        adjusted, plain = (tuple(row) for row in ends.loc[names].to_numpy())
        rows.append((model, *judge(design, adjusted, plain)))
    return pd.DataFrame(rows, columns=["model", "verdict", "reason"])


def with_verdicts(subgroups: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Add a verdict and its reason to the rows of ``subgroup_results`` that cover everyone."""
    overall = subgroups[subgroups["factor"] == "all"]
    adjusted, plain = (
        map(tuple, overall[[name, f"{name}_low", f"{name}_high"]].to_numpy())
        for name in yardstick(design.question).main[:2]
    )
    judged = [judge(design, *pair) for pair in zip(adjusted, plain, strict=True)]
    return subgroups.join(pd.DataFrame(judged, overall.index, ["verdict", "reason"]))
