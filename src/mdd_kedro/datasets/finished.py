"""Opens a finished study's results, without the pipelines."""

import json
from pathlib import Path

from mdd_kedro.data.atlases import catalogue
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.datasets.table import TableDataset
from mdd_kedro.errors import StudyError, a_few
from mdd_kedro.evaluation.studies import Finished

_PREDICTIONS = "predictions_all_repeats.csv"


def _folders(data_dir: Path, name: str) -> list[Path]:
    """The folders with predictions of ``<study>``, or the one of ``<study>/<atlas>``."""
    results = data_dir / "08_reporting"
    finished = sorted(file.parent for file in results.glob(f"*/*/{_PREDICTIONS}"))
    own = [one for one in finished if name in (one.parent.name, f"{one.parent.name}/{one.name}")]
    if not own:
        known = a_few((f"{one.parent.name}/{one.name}" for one in finished), 12) or "none"
        raise StudyError(f"{results} has no finished study {name}. It has {known}.")
    return own


def _open(data_dir: Path, folder: Path) -> Finished:
    record = json.loads((folder / "run.json").read_text("utf-8"))
    study = folder.parent.name
    place = Path(study, "+".join(catalogue.parse(record["parameters"]["atlas"])))
    files = (
        folder / _PREDICTIONS,
        data_dir / "03_primary" / place / "subjects.csv",
        data_dir / "05_model_input" / place / "splits.csv",
    )
    if absent := [file for file in files if not file.is_file()]:
        raise StudyError(f"{absent[0]} is missing. Run the study {study} again.")
    predictions, subjects, splits = (TableDataset(str(file)).load() for file in files)
    if "positive" in subjects:  # 0.5.0 had a column for each of the two classes
        target, *classes = subjects[["target", "negative", "positive"]].astype(str).iloc[0]
        subjects = subjects.assign(**Question(target, tuple(classes)).columns)
    if (
        "probability" in predictions and "decision" not in predictions
    ):  # 0.2.0 stored none, and decided at one half
        predictions["decision"] = (predictions["probability"] > 0.5).astype(int)
    return Finished(f"{study}/{folder.name}", predictions, subjects, splits, record)


def open_pair(data_dir: Path, first: str, second: str) -> tuple[Finished, Finished]:
    """Where a study has several atlases, the one that both have is meant."""
    ours, theirs = (_folders(data_dir, name) for name in (first, second))
    pairs = [(one, other) for one in ours for other in theirs]
    if len(pairs) > 1:
        pairs = [(one, other) for one, other in pairs if one.name == other.name]
    if len(pairs) != 1:
        example = f"{ours[0].parent.name}/{ours[0].name}"
        raise StudyError(f"There are several atlases to choose from. Name each as in {example}.")
    return _open(data_dir, pairs[0][0]), _open(data_dir, pairs[0][1])
