"""What ``cross_validate`` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort import screening
from mdd_kedro.engine.files import write_atomically
from mdd_kedro.evaluation import permutation, site_recognition
from mdd_kedro.evaluation.tables import TABLES, Evaluation, overview
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.report.results import Results
from mdd_kedro.validation.export import export_fold, find_split
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.splits import Split, to_table

_IN_REPORT = (*TABLES, "site_recognition", "permutation_test")


@dataclass(frozen=True, eq=False, repr=False)
class Result(Evaluation):
    """The tables of a study, each named as its CSV file is: ``predictions``, ``summary`` and so on."""

    checkup: pd.DataFrame
    params: Parameters
    _sample: Sample
    _splits: list[Split]
    _logs: Mapping[str, list[Mapping[str, Any]]]
    _permuted_ridges: dict[str, Array]
    _shuffled: list[dict[str, float]]

    def __repr__(self) -> str:
        title = f"{len(self.subjects)} subjects, means over {len(self._splits)} folds"
        table = overview(self.summary, self.verdicts, self.predictions, yardstick(self.subjects))
        return f"{'SIMULATED DATA. ' * self.simulated}{title}\n{table}"

    @cached_property
    def exclusions(self) -> pd.DataFrame:
        return screening.exclusions(self.checkup)

    @cached_property
    def splits(self) -> pd.DataFrame:
        """Each subject's role in each fold."""
        return to_table(self._splits, self.subjects)

    @cached_property
    def site_recognition(self) -> pd.DataFrame | None:
        """``None`` for a cohort of one site."""
        counts = [
            site_recognition.recognised(Fold(self._sample, split, self.params), name)
            for name in self._sample.modalities
            for split in site_recognition.splits_to_examine(self._splits, self.subjects, name)
        ]
        return self._marked(site_recognition.tabulate(counts)) if counts else None

    @cached_property
    def permutation_test(self) -> pd.DataFrame | None:
        """``None`` where no model was permuted."""
        return permutation.permutation_table(
            self.summary, self._permuted_ridges, self._shuffled, self.subjects
        )

    def features(self, fold: int | str) -> dict[str, pd.DataFrame]:
        """Everyone's features by modality, harmonised by a fit on that fold's known subjects.

        The index holds each row's ``subject_id``, ``label``, ``role`` and training ``weight``.
        """
        people, modalities = export_fold(self._sample, find_split(self._splits, fold), self.params)
        index = pd.MultiIndex.from_frame(people)
        return {
            name: pd.DataFrame(values, index, self._sample[name].feature_names())
            for name, values in modalities.items()
        }

    def report(self, path: str | Path = "report.html") -> Path:
        """Write the report as one offline page, and return its path."""
        from mdd_kedro.report.page import render_report

        tables = {name: table for name in _IN_REPORT if (table := getattr(self, name)) is not None}
        tables["all_predictions"] = self.predictions_all_repeats
        tables["checkup"] = self.checkup.mask(self.checkup == "")  # as it is read from a file
        results = Results(
            params=self.params,
            atlas=None,
            dataset="table",
            simulated=self.simulated,
            sample=self._sample,
            splits=self._splits,
            models=self.models,
            logs=self._logs,
            tables=tables,
        )
        path = Path(path).expanduser()
        write_atomically(path, render_report(results))
        return path
