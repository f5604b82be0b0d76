"""Which metrics each task is judged by, and what they are called."""

from dataclasses import dataclass, replace

import pandas as pd

from mdd_kedro.data.cohort.question import BINARY, MULTICLASS, REGRESSION, Question

PAPER_METRICS = ["accuracy", "sensitivity", "specificity", "precision", "f1"]

TITLES = {
    "adjusted_auc": "Adjusted AUC",
    "auc": "AUC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "adjusted_r": "Adjusted r",
    "r": "r",
    "r2": "R²",
    "mae": "MAE",
}


@dataclass(frozen=True)
class Yardstick:
    plain: str  # how well people are ranked
    name: str  # of that, within a sentence
    chance: float  # of that
    practical: str  # how good the decisions or values are
    by_fold: list[str]  # in ``metrics.csv``
    compared: list[str]
    printed: list[str]
    audited: tuple[str, str]  # the first is what a shortcut would pick its best by

    @property
    def adjusted(self) -> str:
        """The metric of the verdict."""
        return f"adjusted_{self.plain}"

    @property
    def main(self) -> list[str]:
        return [self.adjusted, self.plain, self.practical]


_OF_TWO_CLASSES = Yardstick(
    plain="auc",
    name="AUC",
    chance=0.5,
    practical="balanced_accuracy",
    by_fold=[*PAPER_METRICS, "auc"],
    compared=["auc", "accuracy", "adjusted_auc", "balanced_accuracy"],
    printed=["balanced_accuracy", "sensitivity", "specificity", "auc", "adjusted_auc"],
    audited=("accuracy", "auc"),
)
_BY_TASK = {
    BINARY: _OF_TWO_CLASSES,
    MULTICLASS: replace(
        _OF_TWO_CLASSES,
        by_fold=["accuracy", "balanced_accuracy", "auc"],
        printed=["accuracy", "balanced_accuracy", "auc", "adjusted_auc"],
    ),
    REGRESSION: Yardstick(
        plain="r",
        name="r",
        chance=0.0,
        practical="r2",
        by_fold=["r", "r2", "mae"],
        compared=["r", "r2", "mae", "adjusted_r"],
        printed=["mae", "r2", "r", "adjusted_r"],
        audited=("r", "r2"),
    ),
}


def yardstick(question: Question | pd.DataFrame) -> Yardstick:
    """Of a question, or of the subjects who bear it."""
    return _BY_TASK[(question if isinstance(question, Question) else Question.of(question)).task]
