"""How far a cohort lets diagnosis be told apart from site, age, sex and motion."""

from dataclasses import dataclass, field

import pandas as pd
from scipy.stats import chi2

from mdd_kedro.data.cohort.people import count_diagnoses
from mdd_kedro.data.cohort.question import Question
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
    uneven: list[str]  # those in which patients and controls differ, the worst first
    people: int
    comparable: float
    loss: float  # the share of the cohort's information that the covariates take
    question: Question = field(default_factory=Question)

    @property
    def is_confounded(self) -> bool:
        return bool(self.uneven) and self.loss > _SEVERE_LOSS

    @property
    def is_inseparable(self) -> bool:
        """No result could be put down to diagnosis."""
        return self.is_confounded and self.comparable < _TOO_FEW_FOR_ANY_VERDICT

    @property
    def is_weak(self) -> bool:
        """Only a very strong effect could show, so finding none says nothing."""
        return self.is_confounded and self.comparable < _TOO_FEW_FOR_A_NEGATIVE

    def describe(self) -> str:
        left = f"about {self.comparable:.0f}" if self.comparable >= 2 else "none"
        return (
            f"{self.question.ones} and {self.question.zeros} differ in {listed(self.uneven)}, "
            f"which leaves {left} of the {self.people} people to compare like with like"
        )


def _predicts_diagnosis(own: Balance, even: Balance) -> bool:
    """The likelihood-ratio test, at the 1% level."""
    return bool(chi2.sf(even.deviance - own.deviance, max(own.freedom - even.freedom, 1)) < 0.01)


def examine_design(subjects: pd.DataFrame) -> Design:
    covariates = varying(subjects)
    even = balance(subjects, [])
    together = balance(subjects)
    loss = 1 - together.comparable / even.comparable
    alone = {name: balance(subjects, [name]) for name in covariates}
    uneven = [name for name in covariates if _predicts_diagnosis(alone[name], even)]
    uneven.sort(key=lambda name: alone[name].comparable)
    if not uneven and _predicts_diagnosis(together, even):
        uneven = covariates
    people = sum(count_diagnoses(subjects))
    notable = uneven if loss > _NOTABLE_LOSS else []
    return Design(covariates, notable, people, together.comparable, loss, Question.of(subjects))
