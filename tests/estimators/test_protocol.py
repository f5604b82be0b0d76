"""Every model that ships passes the checks that a user's does, and those checks can fail."""

import ast
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from mdd_kedro import FittedModel, Model, fit_features
from mdd_kedro.estimators.registry import built_in
from mdd_kedro.estimators.shelf import shelf_names
from mdd_kedro.modalities.preprocessing import Preprocessor
from mdd_kedro.testing import check_model
from tests.helpers import MODELS, ROOT, SMALL, Study, write_cohort

SMALL_NETWORKS = SMALL.model_dump(include={"vit", "fusion", "ensemble"})
BRIEF = {"training": {"epochs": 6, "learning_rate": 1e-3}}


@pytest.mark.parametrize("name", MODELS)
def test_a_built_in_model(name):
    check_model(name, **SMALL_NETWORKS)


@pytest.mark.parametrize("name", shelf_names())
def test_a_model_of_the_shelf(name):
    check_model(name, estimators={name: BRIEF})


class MeanDifference(Model, FittedModel):
    """Sound as it stands. Each subclass has one fault."""

    reads = ("structural",)

    def fit(self, training):
        features = fit_features(training.sample, "structural", training.params.harmonization)
        x = features.standardised(training.rows)
        return self.load(
            features.preprocessor.to_arrays()
            | {"w": x.T @ (training.sample.labels - 0.5) / len(x)},
            training,
        )

    def load(self, arrays, people):
        fitted = type(self)()
        fitted.arrays = arrays
        return fitted

    def to_arrays(self):
        return self.arrays

    def score(self, people):
        features = Preprocessor.from_arrays(self.arrays).apply(people.sample)
        return features.standardised(people.rows) @ self.arrays["w"]

    def predict(self, people):
        return expit(self.score(people))

    def describe(self, study):
        return ["People were projected on the difference of the means."]


class CentresTheTestSet(MeanDifference):
    def predict(self, people):
        return expit(self.score(people) - self.score(people).mean())


class Unseeded(MeanDifference):
    def fit(self, training):
        fitted = super().fit(training)
        fitted.arrays["w"] *= np.random.default_rng().uniform(0.1, 0.9, len(fitted.arrays["w"]))
        return fitted


class Backwards(MeanDifference):
    def predict(self, people):
        return expit(-self.score(people))


class Forgetful(MeanDifference):
    def to_arrays(self):
        return self.arrays | {"w": 0 * self.arrays["w"]}


class Scribbles(MeanDifference):
    def fit(self, training):
        training.sample["structural"].values.source[0] = 0
        return super().fit(training)


class Silent(MeanDifference):
    def describe(self, study):
        return []


@pytest.mark.parametrize("model", [MeanDifference, LogisticRegression(), LogisticRegression])
def test_a_users_model(model):
    check_model(model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CentresTheTestSet, "who else is scored"),
        (Unseeded, "seed"),
        (Backwards, "AUC of only"),
        (Forgetful, "once it is loaded"),
        (Scribbles, "changed structural"),
        (Silent, "sentences"),
    ],
)
def test_a_fault_is_found(model, message):
    with pytest.raises(AssertionError, match=message):
        check_model(model)


def test_a_new_model_is_one_file(tmp_path):
    package = shutil.copytree(ROOT / "src/mdd_kedro", tmp_path / "mdd_kedro")
    shutil.copytree(ROOT / "conf/base", package / "conf/base")
    shutil.copy(ROOT / "conf/logging.yml", package / "conf")
    source = (package / "estimators/linear.py").read_text()
    (package / "estimators/twin.py").write_text(source.replace('f"linear_{', 'f"twin_{'))
    models = "[twin_structural,linear_structural]"
    study = Study(tmp_path / "data", **write_cohort(tmp_path / "cohort"), models=models)
    command = [sys.executable, "-m", "mdd_kedro", "run", *study.arguments("final_model")]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    aucs = study.fold_aucs()
    assert aucs["twin_structural"].equals(aucs["linear_structural"])
    assert (
        "twin_structural" in (tmp_path / "data/06_models/s/custom/bundle/model_card.md").read_text()
    )


def test_no_code_outside_a_models_file_names_it():
    """``structural``, ``functional`` and ``covariates`` also name modalities and an argument."""
    names = {*built_in({}), *shelf_names()} - {
        "structural",
        "functional",
        "covariates",
    }
    own_files = {"graph_networks.py", "ensemble.py", "atlas_ensemble.py", "migrations.py"}
    package = ROOT / "src/mdd_kedro"
    for file in package.rglob("*.py"):
        texts = {
            n.value for n in ast.walk(ast.parse(file.read_text())) if isinstance(n, ast.Constant)
        }
        is_setting = file.parent.name == "parameters"  # a group of settings bears its model's name
        assert is_setting or file.name in own_files or not texts & names, file
    for file in package.rglob("*.html"):
        assert not any(f'"{name}"' in file.read_text() for name in {*names, "covariates"}), file
