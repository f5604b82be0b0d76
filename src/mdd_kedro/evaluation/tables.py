"""The tables of results that follow from a study's predictions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import pandas as pd

from mdd_kedro.evaluation import inference
from mdd_kedro.evaluation.ablation import ablation_table
from mdd_kedro.evaluation.confounds import confound_tests
from mdd_kedro.evaluation.metrics import fold_metrics
from mdd_kedro.evaluation.populations import Scoring
from mdd_kedro.evaluation.subgroups import calibration, subgroup_results
from mdd_kedro.evaluation.yardstick import Yardstick, yardstick
from mdd_kedro.validation.ablation import variants
from mdd_kedro.validation.model import Model
from mdd_kedro.validation.predictions import first_repeat, published

TABLES = [
    "metrics",
    "summary",
    "comparisons",
    "verdicts",
    "subgroups",
    "calibration",
    "confound_tests",
    "modality_ablation",
]
"""Those of an ``Evaluation`` that a study saves and reports."""


def origin(simulated: bool) -> str:
    """The value of a table's ``data`` column."""
    return "simulated" if simulated else "real"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Each table is named as its CSV file is, and is computed when it is first asked for."""

    predictions_all_repeats: pd.DataFrame
    subjects: pd.DataFrame
    models: list[Model]
    simulated: bool
    _ablated: pd.DataFrame | None = field(default=None, kw_only=True)  # ``ablated_predictions``

    @cached_property
    def _scoring(self) -> Scoring:
        reads = {model.name: model.reads for model in self.models}
        return Scoring(self.predictions_all_repeats, self.subjects, reads)

    def _marked(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(data=origin(self.simulated))

    def _of_first_repeat(
        self, tabulate: Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]
    ) -> pd.DataFrame:
        return self._marked(self._scoring.each(lambda rows, own: tabulate(first_repeat(rows), own)))

    @property
    def scored(self) -> inference.Scored:
        return self._scoring.scored

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return published(self.predictions_all_repeats)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        table = fold_metrics(self.predictions_all_repeats, self.subjects)
        return table[["model", "fold", *yardstick(self.subjects).by_fold]]

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self._marked(self._scoring.summary)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        metrics = yardstick(self.subjects).compared
        return self._marked(inference.compare(self.scored, metrics, self._scoring.on_shared))

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """Whether each imaging model is evidence of a difference that the target makes."""
        table = self._scoring.verdicts
        return table.assign(reason="SIMULATED DATA. " * self.simulated + table["reason"])

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        without_scans = self._scoring.without_scans
        return self._of_first_repeat(partial(subgroup_results, without_scans=without_scans))

    @cached_property
    def calibration(self) -> pd.DataFrame:
        return self._marked(calibration(self.predictions, self.subjects))

    @cached_property
    def confound_tests(self) -> pd.DataFrame:
        return self._of_first_repeat(confound_tests)

    @cached_property
    def modality_ablation(self) -> pd.DataFrame | None:
        """``None`` unless there are several modalities, and a model such as ``ensemble`` reads them."""
        if self._ablated is None:
            return None
        tables = [
            ablation_table(model, self.predictions_all_repeats, self._ablated, self.subjects)
            for model in self.models
            if variants(model)
        ]
        return self._marked(pd.concat(tables, ignore_index=True))


def overview(
    summary: pd.DataFrame, verdicts: pd.DataFrame, predictions: pd.DataFrame, metrics: Yardstick
) -> str:
    """Each model's main figures and its verdict, as text; and how many it scored, if that differs."""
    means = summary.pivot(index="model", columns="metric", values="mean")
    table = means.reindex(summary["model"].unique())[metrics.printed].map("{:.3f}".format, "ignore")
    adjusted = summary[summary["metric"] == metrics.adjusted].set_index("model")
    ends = adjusted[["ci_low", "ci_high"]].map("{:.2f}".format, "ignore").astype("str")
    table["its 95% CI"] = ends["ci_low"] + " to " + ends["ci_high"]
    if (scored := predictions.groupby("model")["subject_id"].nunique()).nunique() > 1:
        table.insert(0, "n", scored)
    table = table.join(verdicts.set_index("model")["verdict"]).astype("str").fillna("-")
    return table.rename_axis(index=None, columns=None).to_string()
