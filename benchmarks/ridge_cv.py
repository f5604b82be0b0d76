"""scikit-learn's ``RidgeCV`` on the folds of finished studies that have time series, for any target.

python -m benchmarks.ridge_cv data ck age iq

It reads standardised Fisher-z edges, once as they are and once as the study harmonises them.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.finished import finished_series
from mdd_kedro import FittedModel, Model, fit_features
from mdd_kedro.data.cohort.question import TASKS
from mdd_kedro.datasets.table import TableDataset
from mdd_kedro.evaluation.tables import Evaluation
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.fold import predict_folds
from mdd_kedro.validation.links import link_for


@dataclass
class FittedPeer(FittedModel):
    preprocessor: object
    pipeline: object

    def predict(self, people):
        edges = self.preprocessor.apply(people.sample).harmonized(people.rows)
        values = self.pipeline.predict(edges).reshape(len(people), -1)
        link = link_for(people.question)
        if people.question.is_score:
            return link.predict(values)
        return link.predict(4 * values)  # about the logits, and only their ranks are judged


class Peer(Model):
    reads = ("functional",)
    tasks = TASKS

    def __init__(self, name, is_harmonised):
        self.name = self.title = name
        self.is_harmonised = is_harmonised

    def fit(self, training):
        params = training.params.harmonization
        if not self.is_harmonised:
            params = params.model_copy(update={"site": False, "covariates": ()})
        features = fit_features(training.sample, "functional", params, "fisher_z")
        pipeline = make_pipeline(StandardScaler(), RidgeCV(np.logspace(1, 7, 25)))
        coded = link_for(training.question).code(training.sample.labels)
        pipeline.fit(features.harmonized(training.rows).astype(float), coded)
        return FittedPeer(features.preprocessor, pipeline)


def against_ensemble(data_dir, atlas, study):
    """The summary, and the tests of ``ensemble`` against each peer."""
    data, splits = finished_series(data_dir, study, atlas)
    sample = data.open()
    params = Parameters(target=str(sample.subjects.get("target", ["diagnosis"])[0]))
    peers = [Peer("RidgeCV, raw", False), Peer("RidgeCV, harmonised", True)]
    folds = Parallel(-1)(delayed(predict_folds)(sample, [one], peers, params) for one in splits)
    file = f"{data_dir}/08_reporting/{study}/{atlas}/predictions_all_repeats.csv"
    ours = TableDataset(file).load().query("model == 'ensemble'")
    models = [Peer("ensemble", True), *peers]
    tables = Evaluation(pd.concat([ours, *folds]), sample.subjects, models, simulated=False)
    metrics = yardstick(sample.subjects).compared
    summary = tables.summary[tables.summary["metric"].isin(metrics)]
    return summary, tables.comparisons.query("first == 'ensemble'")


if __name__ == "__main__":
    data_dir, atlas, *studies = sys.argv[1:]
    for study in studies:
        print(f"\n{study}")
        for table in against_ensemble(data_dir, atlas, study):
            print(table.drop(columns="data").to_string(index=False, float_format="%.3f"))
