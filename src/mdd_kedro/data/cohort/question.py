"""What ``label`` stands for, and the words for it.

``label`` is the number of a person's class, or the person's score.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import first_scans
from mdd_kedro.errors import listed

BINARY = "binary"
MULTICLASS = "multiclass"
REGRESSION = "regression"
TASKS = (BINARY, MULTICLASS, REGRESSION)

COLUMNS = ["target", "classes"]
"""Those of the subjects that hold any question but the default. They are the same for everyone."""

FEWEST_OF_A_CLASS = 5

_REST = ""
_PLACEHOLDERS: dict[str, Any] = {"age": 40.0, "sex": "female", "mean_fd": 0.1}


@dataclass(frozen=True)
class Question:
    target: str = "diagnosis"
    classes: tuple[str, ...] = ("control", "patient")  # by label; a score has none

    @classmethod
    def of(cls, subjects: pd.DataFrame) -> "Question":
        if "target" not in subjects or subjects.empty:
            return cls()
        return cls(str(subjects["target"].iloc[0]), tuple(json.loads(subjects["classes"].iloc[0])))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Question":
        return cls(stored["target"], tuple(stored["classes"]))

    @property
    def columns(self) -> dict[str, str]:
        return {"target": self.target, "classes": json.dumps(self.classes, ensure_ascii=False)}

    @property
    def task(self) -> str:
        return {0: REGRESSION, 2: BINARY}.get(len(self.classes), MULTICLASS)

    @property
    def is_score(self) -> bool:
        return self.task == REGRESSION

    @property
    def is_binary(self) -> bool:
        return self.task == BINARY

    @property
    def is_case_control(self) -> bool:
        return self == Question()

    @property
    def outputs(self) -> list[str]:
        """The columns that hold a model's prediction."""
        if self.task == MULTICLASS:
            return [f"probability_{name}" for name in self.classes]
        return ["prediction" if self.is_score else "probability"]

    @property
    def network_outputs(self) -> int:
        return len(self.classes) or 1

    def named(self, labels: Array) -> Array:
        """Labels as the results show them: several classes go by their names."""
        return np.array(self.classes)[labels] if self.task == MULTICLASS else labels

    def members(self, label: int) -> str:
        """Such as 'patients'."""
        name = self.classes[label]
        if self.is_case_control:
            return f"{name}s"
        return "others" if name == _REST else f"people with {self.target} \u201c{name}\u201d"

    @property
    def ones(self) -> str:
        return self.members(1)

    @property
    def zeros(self) -> str:
        return self.members(0)

    @property
    def shown_labels(self) -> list[int]:
        """In the order of sentences and tables."""
        return [1, 0] if self.is_binary else list(range(len(self.classes)))

    @property
    def headings(self) -> list[str]:
        """Of a table's columns of ``count_classes``."""
        if self.is_case_control:
            return ["Patients", "Controls"]
        return [f"{self.target}: {self.classes[i]}" for i in self.shown_labels] or ["People"]

    def counted(self, counts: Sequence[int]) -> str:
        """``count_classes`` in words."""
        groups = list(map(self.members, self.shown_labels))
        groups = groups or [f"people with a value for {self.target}"]
        return listed([f"{n} {group}" for n, group in zip(counts, groups, strict=True)])

    def outcome(self, has_succeeded: bool) -> str:
        """What a model did, as in 'told patients from controls'."""
        if self.is_score:
            return f"{'predicted' if has_succeeded else 'did not reliably predict'} {self.target}"
        verb = "told" if has_succeeded else "did not reliably tell"
        if self.is_binary:
            return f"{verb} {self.ones} from {self.zeros}"
        return f"{verb} classes of {self.target} apart"

    def against_rest(self, label: Array) -> Iterator[tuple["Question", Array]]:
        """Each of several classes against the others, with those labels. Any other question as it is."""
        if self.task != MULTICLASS:
            yield self, label
            return
        for number, name in enumerate(self.classes):
            yield (
                Question(self.target, (_REST, name)),
                np.where(np.isnan(label), label, label == number),
            )


def contrasts(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The subjects, or their predictions, under each of ``Question.against_rest``."""
    whole = Question.of(table)
    if whole.task != MULTICLASS:
        yield table
        return
    parts = whole.against_rest(table["label"].to_numpy())
    for (question, label), output in zip(parts, whole.outputs, strict=True):
        yield table.assign(label=label, **question.columns).rename(columns={output: "probability"})


def count_classes(subjects: pd.DataFrame, question: Question | None = None) -> list[int]:
    """The people of each class, as in ``shown_labels``; or, for a score, all who have one."""
    label = first_scans(subjects)["label"]
    labels = (question or Question.of(subjects)).shown_labels
    return [int((label == one).sum()) for one in labels] or [int(label.count())]


def counted(subjects: pd.DataFrame, question: Question | None = None) -> str:
    """Such as '40 patients and 38 controls'. Give the ``question`` if there may be no one."""
    question = question or Question.of(subjects)
    return question.counted(count_classes(subjects, question))


def smallest_class(subjects: pd.DataFrame) -> int:
    """Its number of people. For a score, the higher and the lower half stand for classes."""
    counts = count_classes(subjects)
    return counts[0] // 2 if Question.of(subjects).is_score else min(counts)


def are_too_few(some: pd.DataFrame, subjects: pd.DataFrame) -> bool:
    """Whether a part of the subjects is too small to learn from."""
    return smallest_class(some) < min(FEWEST_OF_A_CLASS, smallest_class(subjects))


def hide_target(subjects: pd.DataFrame) -> pd.DataFrame:
    """Where age, sex or motion is the target, its own column says the same of everyone."""
    target = Question.of(subjects).target
    return (
        subjects.assign(**{target: _PLACEHOLDERS[target]}) if target in _PLACEHOLDERS else subjects
    )
