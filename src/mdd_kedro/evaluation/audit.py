"""The audit's protocols and its table. ``shortcuts`` does the fitting."""

import pandas as pd

from mdd_kedro.estimators.graph_networks import GraphNetwork
from mdd_kedro.evaluation.yardstick import Yardstick

PROTOCOLS = {
    "ours": "This study's protocol",
    "harmonised_together": "Everyone harmonised together",
    "diagnosis_in_combat": "The label as a ComBat covariate",
    "vit_on_everyone": "ViT trained on everyone",
    "epoch_on_test": "Epoch picked on the test fold",
    "fixed_test_set": "One test set scored ten times",
    "best_fold": "Best fold only",
}
FIXED_TEST_FITS = 10


def fits(model: GraphNetwork, folds: int) -> list[tuple[str, int]]:
    """The audit's units of work for one labelling: a protocol and a number within it."""
    per_fold = [
        (protocol, i)
        for protocol in ("ours", "harmonised_together", "diagnosis_in_combat")
        for i in range(folds)
    ]
    on_everyone = [("vit_on_everyone", 0)] if any(step.embedding for step in model.inputs) else []
    return on_everyone + per_fold + [("fixed_test_set", i) for i in range(FIXED_TEST_FITS)]


def tabulate(rows: pd.DataFrame, metrics: Yardstick) -> pd.DataFrame:
    """From one row per fit, with ``protocol`` and ``labels``, to what each protocol would report."""
    ours = rows[rows["protocol"] == "ours"]
    best = ours.loc[ours.groupby("labels")[metrics.audited[0]].idxmax()].assign(
        protocol="best_fold"
    )
    rows = pd.concat([rows, best]).sort_values(
        "protocol", key=lambda names: names.map(list(PROTOCOLS).index), kind="stable"
    )
    statistics = {"": "mean", "_sd": "std"}
    columns = {
        name + end: (name, how) for name in metrics.audited for end, how in statistics.items()
    }
    table = rows.groupby(["protocol", "labels"], sort=False).agg(**columns, fits=("labels", "size"))
    return table.reset_index().assign(
        validity="INVALID: for comparing protocols only, never to report"
    )
