"""What ``label`` stands for, and the words for its two classes."""

from dataclasses import asdict, dataclass, fields

import pandas as pd


@dataclass(frozen=True)
class Question:
    """Unless it is the default, each field is also a column of the subjects, the same for everyone."""

    target: str = "diagnosis"
    positive: str = "patient"  # the class of label 1
    negative: str = "control"

    @classmethod
    def of(cls, subjects: pd.DataFrame) -> "Question":
        if "target" not in subjects or subjects.empty:
            return cls()
        return cls(*(str(subjects[name].iloc[0]) for name in COLUMNS))

    def record_in(self, subjects: pd.DataFrame) -> None:
        for name, value in asdict(self).items():
            subjects[name] = value

    @property
    def is_case_control(self) -> bool:
        return self == Question()

    def _members(self, name: str) -> str:
        return (
            f"{name}s" if self.is_case_control else f"people with {self.target} \u201c{name}\u201d"
        )

    @property
    def ones(self) -> str:
        """Such as 'patients'."""
        return self._members(self.positive)

    @property
    def zeros(self) -> str:
        return self._members(self.negative)

    @property
    def headings(self) -> list[str]:
        """Of a table's two columns of counts."""
        if self.is_case_control:
            return ["Patients", "Controls"]
        return [f"{self.target}: {name}" for name in (self.positive, self.negative)]

    def counted(self, ones: int, zeros: int) -> str:
        return f"{ones} {self.ones} and {zeros} {self.zeros}"


COLUMNS = [field.name for field in fields(Question)]
