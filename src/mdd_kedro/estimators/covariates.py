"""``covariates``, the baseline that sees no scan: logistic regression on site, age, sex and motion."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.errors import listed
from mdd_kedro.validation.fold import People, TrainingSet
from mdd_kedro.validation.model import FittedModel, Kinds, Model, Study

_CATEGORIES = ["site", "sex"]


def _pipeline(measures: list[str]) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

    lines = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    curves = make_pipeline(SimpleImputer(strategy="median"), SplineTransformer(4, knots="quantile"))
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), _CATEGORIES),
        (lines, measures),
        (curves, measures),
    )
    return make_pipeline(encoder, LogisticRegression(max_iter=1000))


@dataclass(frozen=True)
class FittedCovariates(FittedModel):
    pipeline: Any
    columns: list[str]

    def predict(self, people: People) -> Array:
        return np.asarray(self.pipeline.predict_proba(people.sample.subjects[self.columns])[:, 1])


class CovariatesOnly(Model):
    name = "covariates"
    title = "Covariates only"
    stage = "baselines"
    affected_by = ()
    rank = 60
    colour = "#7b848f"

    def fit(self, training: TrainingSet) -> FittedCovariates:
        subjects = training.sample.subjects
        measures = [
            name for name in ("age", "mean_fd") if name in subjects and subjects[name].nunique() > 1
        ]
        columns = _CATEGORIES + measures
        pipeline = _pipeline(measures).fit(subjects[columns], training.sample.labels)
        return FittedCovariates(pipeline, columns)

    def describe(self, study: Study) -> list[str]:
        inputs = listed(study.covariates) or "a constant"
        return [f"A logistic regression on {inputs} served as the baseline without imaging."]


def models(modalities: Kinds) -> list[Model]:
    return [CovariatesOnly()]
