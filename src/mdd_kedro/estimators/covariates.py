"""``covariates``, the baseline that sees no scan: regression on site, motion and the covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.people import own_covariates
from mdd_kedro.data.cohort.question import TASKS
from mdd_kedro.errors import listed
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.model import FittedModel, Kinds, Model, Study


def _pipeline(categories: list[str], measures: list[str], is_score: bool) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

    lines = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    curves = make_pipeline(SimpleImputer(strategy="median"), SplineTransformer(4, knots="quantile"))
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
        (lines, measures),
        (curves, measures),
    )
    regression = RidgeCV(np.logspace(-1, 4, 11)) if is_score else LogisticRegression(max_iter=1000)
    return make_pipeline(encoder, regression)


@dataclass(frozen=True)
class FittedCovariates(FittedModel):
    pipeline: Any
    columns: list[str]

    def predict(self, people: People) -> Array:
        table = people.sample.subjects[self.columns]
        if people.question.is_score:
            return np.asarray(self.pipeline.predict(table))
        each = np.zeros((len(people), len(people.question.classes)))  # training may have lacked one
        each[:, self.pipeline.classes_] = self.pipeline.predict_proba(table)
        return each[:, 1] if people.question.is_binary else each


class CovariatesOnly(Model):
    name = "covariates"
    title = "Covariates only"
    stage = "baselines"
    tasks = TASKS
    rank = 60
    colour = "#7b848f"

    def fit(self, training: TrainingSet) -> FittedCovariates:
        subjects = training.sample.subjects
        own = own_covariates(subjects)
        names = ["site", *training.params.covariates, "mean_fd", *own]
        given = [
            column for name in dict.fromkeys(names) if (column := own.get(name, name)) in subjects
        ]
        numbers = [column for column in given if pd.api.types.is_numeric_dtype(subjects[column])]
        categories = [column for column in given if column not in numbers]
        measures = [column for column in numbers if subjects[column].nunique() > 1]
        columns = categories + measures
        pipeline = _pipeline(categories, measures, training.question.is_score)
        return FittedCovariates(pipeline.fit(subjects[columns], training.sample.labels), columns)

    def describe(self, study: Study) -> list[str]:
        inputs = listed(study.covariates) or "a constant"
        kind = "ridge" if study.question.is_score else "logistic"
        return [f"A {kind} regression on {inputs} served as the baseline without imaging."]


def models(modalities: Kinds) -> list[Model]:
    return [CovariatesOnly()]
