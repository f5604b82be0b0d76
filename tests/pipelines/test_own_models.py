"""Declared models through ``kedro run``, with the examples of the docs."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from mlflow import MlflowClient

from mdd_kedro import Bundle, StudyError, cross_validate
from mdd_kedro.parameters.dotted import nest
from mdd_kedro.testing.toy import toy_sample
from tests.helpers import MODELS, ROOT, TINY, Study, as_arguments, write_cohort, write_sample

FROM_MLFLOW = """
import sys, mlflow, pandas as pd
model = mlflow.pyfunc.load_model(sys.argv[1], model_config={"trust": ["my_network"]})
print(sorted(set(model.predict(pd.read_csv("cohort.csv", dtype=str))["model"])))
"""


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def command(folder, study, pipeline, **params):
    """``mdd-kedro run`` in the user's own folder."""
    arguments = [sys.executable, "-m", "mdd_kedro", "run", *study.arguments(pipeline, **params)]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A folder with the docs' SVM and network, which has run them into a bundle."""
    folder = tmp_path_factory.mktemp("lab")
    svm, network = examples("models.md", "yaml")[:2]
    source = examples("models.md", "python")[0]
    assert len(svm.splitlines()) <= 5 and len(source.splitlines()) < 30
    (folder / "my_network.py").write_text(source)
    shutil.copytree(ROOT / "conf/base", folder / "conf/base")
    (folder / "conf/local").mkdir()
    declared = yaml.safe_load(svm)["estimators"] | yaml.safe_load(network)["estimators"]
    (folder / "conf/local/parameters.yml").write_text(yaml.dump({"estimators": declared}))
    cohort = write_cohort(folder, 60) | {"structural_tables": "[]"}
    study = Study(
        folder / "data",
        **cohort,
        models="[svm,sage,linear_svm]",
        tracking__enabled=True,
        study="lab",
    )
    study.params["estimators.sage.training.epochs"] = 15
    return folder, study, command(folder, study, "final_model")


def test_they_get_verdicts_methods_and_mlflow_runs(lab):
    folder, _, _ = lab
    results = folder / "data/08_reporting/lab/custom"
    verdicts = pd.read_csv(results / "verdicts.csv")
    assert dict(verdicts[["model", "verdict"]].to_numpy()) == dict.fromkeys(
        ["svm", "sage", "linear_svm"], "evidence"
    )
    page = (results / "report.html").read_text()
    assert "svm (sklearn.svm.SVC) read" in page and "Cortes C., Vapnik V. (1995)" in page
    client = MlflowClient()
    runs = {
        run.info.run_name: run
        for run in client.search_runs([client.get_experiment_by_name("lab").experiment_id])
    }
    assert float(runs["fold 1 svm, custom"].data.params["chosen.C"]) in (0.01, 0.1, 1)
    assert (
        "fold 1 svm trial 2, custom" in runs
        and "train_loss" in runs["fold 3 sage, custom"].data.metrics
    )


def test_the_bundle_imports_only_what_is_trusted(lab, monkeypatch):
    folder, _, _ = lab
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    path = folder / "data/06_models/lab/custom/bundle"
    bundle = Bundle.load(path)
    assert len(bundle.predict("cohort.csv", models=["svm", "linear_svm"]).predictions) == 120
    for trust in ([], ["my_net"]):
        with pytest.raises(StudyError, match=r"trust=\[my_network.Sage\]"):
            Bundle.load(path, trust=trust).predict("cohort.csv")
    assert "my_network" not in sys.modules
    trusting = Bundle.load(path, trust=["my_network"])
    assert len(trusting.explain(trusting.predict("cohort.csv"), "0003", "sage")) == 12
    del sys.modules["my_network"]


def test_support_vectors_stay_out_of_mlflow_and_the_card_says_so(lab):
    folder, _, output = lab
    assert "Do not share it: svm may hold" in output
    assert (
        "Do not share this bundle"
        in (folder / "data/06_models/lab/custom/bundle/model_card.md").read_text()
    )
    client = MlflowClient()
    (run,) = client.search_runs(
        [client.get_experiment_by_name("lab").experiment_id], "run_name = 'custom final model'"
    )
    uri = f"runs:/{run.info.run_id}/model"
    done = subprocess.run(
        [sys.executable, "-c", FROM_MLFLOW, uri], cwd=folder, capture_output=True, text=True
    )
    assert done.stdout.strip() == "['linear_svm', 'sage']", done.stderr
    logged = client.download_artifacts(run.info.run_id, "model", str(folder))
    assert not any(
        name.startswith("model.svm.") for name in Bundle.load(f"{logged}/data/bundle").arrays
    )


def test_a_model_is_refitted_when_its_code_changes(lab, tmp_path):
    folder, study, _ = lab
    source = (folder / "my_network.py").read_text()
    try:
        (folder / "my_network.py").write_text(source.replace(".relu()", ".tanh()"))
        output = command(folder, study, "fusion", tracking__enabled=False)
    finally:
        (folder / "my_network.py").write_text(source)
    assert "Declared models: 6 up to date" in output and "Declared models: 3 to do" in output
    assert "Earlier results are now in" in output


def test_an_estimator_of_the_users_own_class_needs_trust_too(tmp_path, monkeypatch):
    (tmp_path / "lab_svm.py").write_text("from sklearn.svm import SVC\nclass Mine(SVC): pass")
    monkeypatch.syspath_prepend(tmp_path)
    files = write_cohort(tmp_path)
    study = Study(tmp_path / "data", **files, models="mine", estimators__mine__class="lab_svm.Mine")
    study.run("final_model")
    del sys.modules["lab_svm"]
    user = Study(tmp_path / "new", **files, bundle=tmp_path / "data/06_models/s/custom/bundle")
    assert "trust=[lab_svm.Mine]" in user.fail("predict") and "lab_svm" not in sys.modules
    user.run("predict", trust="lab_svm")
    assert len(user.table("new_predictions")) == 36


def test_the_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people, given = as_arguments(toy_sample(90))
    people.to_csv("people.csv", index=False)
    np.save("connectivity.npy", [np.corrcoef(one.T) for one in given["functional"]])
    given["structural"].to_csv("myelin.csv", index=False)
    names = {}
    for example in examples("python.md", "python"):
        exec(example, names)
    assert set(names["result"].verdicts["verdict"]) == {"evidence"}
    assert names["scores"].mean() > 0.9 and (tmp_path / "report.html").exists()


def test_the_docs_own_model_passes_the_checks():
    names = {"__name__": "__main__"}
    for example in examples("models.md", "python")[1:]:
        exec(example, names)
    assert issubclass(names["NearestMean"], names["Model"])


def test_the_pipelines_the_python_call_and_a_bundle_agree_on_a_fold(tmp_path, monkeypatch):
    sample = toy_sample(72)
    models = [*MODELS, "rbf_svm", "gradient_boosting", "gcn"]
    own = {
        "estimators.gcn.training.epochs": 3,
        "estimators.gradient_boosting.args.n_estimators": 10,
    }
    settings = own | {"models": f"[{','.join(models)}]"}
    files = write_sample(tmp_path / "all", sample)
    study = Study(tmp_path / "study", **files, **settings)
    study.run()
    keys = ["model", "subject_id"]
    expected = study.table("predictions").set_index(keys)

    shared = {name: value for name, value in TINY.items() if name != "tracking.enabled"}
    called = cross_validate(*as_arguments(sample), models, **nest(shared | own))
    np.testing.assert_allclose(
        called.predictions.set_index(keys).loc[expected.index, "probability"],
        expected["probability"],
        atol=1e-6,
    )

    # A bundle of the fold's known people, with the fold's own validation people and seed.
    split = called._splits[0]
    monkeypatch.setattr(
        "mdd_kedro.pipelines.final_model.nodes.hold_out", lambda *_: split.among_known()
    )
    Study(
        tmp_path / "final",
        **write_sample(tmp_path / "known", sample.select(split.known)),
        **settings,
    ).run("final_model")
    test = write_sample(tmp_path / "test", sample.select(split.test))
    scored = Bundle.load(tmp_path / "final/06_models/s/custom/bundle").predict(
        test["cohort"], test["structural_tables"]
    )
    bundled = scored.predictions.set_index(keys)["probability"]
    assert len(bundled) == len(split.test) * (len(models) - 1)
    np.testing.assert_allclose(bundled, expected.loc[bundled.index, "probability"], atol=1e-5)

    study.run("export")
    with np.load(study.folder() / "export/fold_1.npz") as exported:
        for name, table in called.features(1).items():
            np.testing.assert_allclose(exported[name], table, atol=1e-6)
            assert list(exported[f"{name}_columns"]) == list(table)
        assert list(exported["subject_id"][exported["role"] == "test"]) == list(
            sample.ids[split.test]
        )
