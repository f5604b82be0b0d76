"""How far a cohort lets the target be told apart from site, age, sex and motion."""

from dataclasses import dataclass, field

import pandas as pd
from scipy.stats import chi2

from mdd_kedro.data.cohort.people import first_scans
from mdd_kedro.data.cohort.question import Question, contrasts
from mdd_kedro.errors import listed
from mdd_kedro.harmonize.balance import Balance, balance
from mdd_kedro.harmonize.covariate_model import varying

_TOO_FEW_FOR_ANY_VERDICT = 10
_TOO_FEW_FOR_A_NEGATIVE = 30
_NOTABLE_LOSS = 0.05
_SEVERE_LOSS = 0.5


@dataclass(frozen=True)
class Design:
    covariates: list[str]  # those that vary
    uneven: list[str]  # those that go with the target, the worst first
    people: int
    comparable: float
    loss: float  # the share of the cohort's information that the covariates take
    question: Question = field(default_factory=Question)

    @property
    def is_confounded(self) -> bool:
        return bool(self.uneven) and self.loss > _SEVERE_LOSS

    @property
    def is_inseparable(self) -> bool:
        """No result could be put down to the target."""
        return self.is_confounded and self.comparable < _TOO_FEW_FOR_ANY_VERDICT

    @property
    def is_weak(self) -> bool:
        """Only a very strong effect could show, so finding none says nothing."""
        return self.is_confounded and self.comparable < _TOO_FEW_FOR_A_NEGATIVE

    @property
    def difference(self) -> str:
        """Such as 'patients and controls differ in age'."""
        if self.question.is_score:
            return f"the target {self.question.target} varies with {listed(self.uneven)}"
        return f"{self.question.ones} and {self.question.zeros} differ in {listed(self.uneven)}"

    def describe(self) -> str:
        left = f"about {self.comparable:.0f}" if self.comparable >= 2 else "none"
        return f"{self.difference}, which leaves {left} of the {self.people} people to compare like with like"


def _predicts_target(own: Balance, even: Balance) -> bool:
    """The likelihood-ratio test, at the 1% level."""
    return bool(chi2.sf(even.deviance - own.deviance, max(own.freedom - even.freedom, 1)) < 0.01)


def _of_contrast(subjects: pd.DataFrame) -> Design:
    covariates = varying(subjects)
    even = balance(subjects, [])
    together = balance(subjects)
    loss = 1 - together.comparable / max(even.comparable, 1e-12)
    alone = {name: balance(subjects, [name]) for name in covariates}
    uneven = [name for name in covariates if _predicts_target(alone[name], even)]
    uneven.sort(key=lambda name: alone[name].comparable)
    if not uneven and _predicts_target(together, even):
        uneven = covariates
    people = len(first_scans(subjects))
    notable = uneven if loss > _NOTABLE_LOSS else []
    return Design(covariates, notable, people, together.comparable, loss, Question.of(subjects))


def examine_design(subjects: pd.DataFrame) -> Design:
    """Of several classes, that of the one which is hardest to set against the rest."""
    designs = (_of_contrast(one) for one in contrasts(subjects) if one["label"].nunique() > 1)
    return max(
        designs,
        key=lambda one: (one.is_inseparable, one.is_weak, bool(one.uneven), one.loss),
        default=Design([], [], len(subjects), 0, 0, Question.of(subjects)),
    )
