"""A score and several classes, from the cohort table to new people."""

import re
from contextlib import chdir
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from mlflow.pyfunc import load_model

from mdd_kedro import Bundle, StudyError, cross_validate
from mdd_kedro.testing.toy import toy_sample
from tests.helpers import Study, as_arguments, with_measures, write_sample

WHO = ["subject_id", "site", "fold", "model", "label"]
NAMES = {"a": "01", "b": "=NA", "c": "<b>III"}  # a reader of CSV or HTML would change them


def run(people, given, models=("linear_structural",), **settings):
    structure = {"structural": given["structural"]}
    return cross_validate(people, structure, list(models), **{"cv": {"folds": 3}} | settings)


def write(folder, task, n, seed=0, **columns):
    sample = toy_sample(n, seed, functional=2, task=task)
    ids = f"{seed}-" + sample.subjects["subject_id"]
    sample = replace(sample, subjects=sample.subjects.assign(subject_id=ids))
    if task == "multiclass":
        columns["subtype"] = np.array(list(NAMES.values()))[sample.labels]
    return write_sample(folder, sample, **columns)


def text_of(page):
    return re.sub(r"<(style|pre|code).*?</\1>|<[^>]*>", "", page, flags=re.DOTALL)


@pytest.mark.parametrize(
    ("task", "target", "columns", "metrics", "headline"),
    [
        ("regression", "HAMD", ["prediction"], ["r", "r2", "mae"], "predicted HAMD: adjusted r"),
        (
            "multiclass",
            "subtype",
            ["decision", *(f"probability_{name}" for name in sorted(NAMES.values()))],
            ["accuracy", "balanced_accuracy", "auc"],
            "told classes of subtype apart: adjusted AUC",
        ),
    ],
)
def test_every_pipeline(task, target, columns, metrics, headline, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    study = Study(
        tmp_path / "data",
        **write(tmp_path / "old", task, 90),
        target=target,
        models="[cross_attention,ensemble,linear_structural,covariates,gradient_boosting,rbf_svm]",
        estimators__gradient_boosting__args__n_estimators=5,
        vit__learning_rate=0.003,
        fusion__cross_attention__learning_rate=0.01,
        fusion__epochs=8,
        audit__folds=2,
        learning_curve__shares=0.5,
        evaluation__permutations=3,
        evaluation__permuted_models="linear_structural",
        tracking__enabled=True,
    )
    study.run("explain,audit,learning_curve,export,final_model")
    assert list(study.table("predictions")) == WHO + columns
    assert list(study.table("metrics")) == ["model", "fold", *metrics]
    assert study.table("permutation_test")["p"].item() == 0.25
    regions = study.table("region_importance").query(
        "model == 'ensemble' and modality == 'structural'"
    )
    assert set(regions.nsmallest(4, "rank")["node"]) == {1, 2, 3, 4}
    page = study.page()
    assert headline in page and "<b>III" not in page
    own_words = text_of(page.partition('<h2 id="references">')[0])
    assert not re.findall(r"patient|control|nan\b" + "|AUC" * (task == "regression"), own_words)
    figure = "predicted" if task == "regression" else "confusion"
    assert (study.folder() / f"figures/{figure}.png").exists()
    client = MlflowClient()
    runs = client.search_runs(client.get_experiment_by_name("s").experiment_id)
    assert any(set(metrics) <= set(one.data.metrics) and "fold" in one.data.tags for one in runs)

    folder = study.data_dir / "06_models/s/custom/bundle"
    assert not re.findall("patient|control", (folder / "model_card.md").read_text())
    new = write(tmp_path / "new", task, 45, seed=1)
    scoring = Study(tmp_path / "scores", **new, bundle=folder, explain__subject="1-0003")
    scoring.run("predict")
    predictions = scoring.table("new_predictions")
    assert list(predictions) == ["subject_id", "model", *columns]
    assert "On 45 new people" in scoring.page("new_validation.html")
    verdicts = (
        scoring.table("new_validation").query("factor == 'all'").set_index("model")["verdict"]
    )
    assert verdicts["ensemble"] == verdicts["rbf_svm"] == "evidence"
    assert len(scoring.table("new_explanation")) == 24

    (logged,) = (one for one in runs if one.info.run_name.endswith("final model"))
    unlabelled = pd.read_csv(new["cohort"], dtype=str).drop(columns=target)
    with chdir(tmp_path / "new"):
        model = load_model(f"runs:/{logged.info.run_id}/model")
        scored = model.predict(unlabelled.assign(structural_tables="measures.csv"))
    expected = predictions[predictions["model"] != "rbf_svm"]  # it holds people's features
    np.testing.assert_allclose(scored[columns[-1]], expected[columns[-1]], atol=1e-4)


def bundle_of(folder, sample, **settings):
    params = write_sample(folder / "old", sample)
    Study(folder / "data", **params, models="linear_structural", **settings).run("final_model")
    return Bundle.load(folder / "data/06_models/s/custom/bundle")


@pytest.mark.parametrize(("target", "settings"), [("age", {}), ("sex", {"positive": "male"})])
def test_a_bundle_does_not_ask_for_what_it_predicts(target, settings, tmp_path, monkeypatch):
    bundle = bundle_of(tmp_path, toy_sample(60), target=target, **settings)
    new = write(tmp_path / "new", "binary", 20, seed=1)
    monkeypatch.chdir(tmp_path / "new")
    people = pd.read_csv(new["cohort"], dtype=str)
    known, unknown = (
        bundle.predict(one, "measures.csv") for one in (people, people.drop(columns=target))
    )
    pd.testing.assert_frame_equal(unknown.predictions, known.predictions)
    assert len(unknown.predictions) == 20 and "age out of range" not in set(unknown.flags["flag"])


@pytest.mark.parametrize(("task", "target"), [("regression", "HAMD"), ("multiclass", "subtype")])
def test_reference_scans_of_mild_cases_do_not_make_a_new_site_look_severe(task, target, tmp_path):
    bundle = bundle_of(tmp_path, toy_sample(240, structural=0.4, task=task), target=target)
    sample = toy_sample(300, 1, structural=0.4, task=task)
    sample = with_measures(sample, sample["structural"].values.read() + 2)
    files = write_sample(tmp_path / "new", sample, site="new", age=40)
    people = pd.read_csv(files["cohort"], dtype=str)
    is_mild = sample.labels < np.quantile(sample.labels, 0.4)
    with chdir(tmp_path / "new"):
        mild, mixed, unlabelled = (
            bundle.calibrate(reference, "measures.csv").predict(people, "measures.csv").predictions
            for reference in (people[is_mild], people, people[is_mild].drop(columns=target))
        )
    severity = "prediction" if task == "regression" else "probability_c"
    bias, uncorrected = (
        abs((one[severity] - mixed[severity]).mean()) for one in (mild, unlabelled)
    )
    assert bias < uncorrected / 3


def with_target(cells, n=90):
    people, given = as_arguments(toy_sample(n))
    return people.drop(columns="diagnosis").assign(outcome=np.resize(cells, n)), given


@pytest.mark.parametrize(
    ("cells", "settings", "columns"),
    [
        (
            ["mild", "Moderate", "severe", "moderate "],
            {},
            ["probability_Moderate", "probability_mild", "probability_severe"],
        ),
        (
            [10.0, 2.0, 1.0, np.nan],
            {"task": "multiclass"},
            ["probability_1", "probability_2", "probability_10"],
        ),
        ([0, 1, 2, 3, 4, 5, 6], {"task": "regression"}, ["prediction"]),
        (list(range(-5, 12)), {}, ["prediction"]),
        (["1,5", "2,5", "3", "4,25"], {}, ["prediction"]),
    ],
)
def test_the_task_follows_from_the_values(cells, settings, columns):
    predictions = run(*with_target(cells), target="outcome", **settings).predictions
    assert list(predictions)[-len(columns) :] == columns


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        ([0, 1, 2, 4], {}, "say which, with task=multiclass or task=regression"),
        (list("abcd"), {"task": "regression"}, "needs numbers"),
        (list("abcd"), {"task": "binary"}, r"select.outcome=\[<one>,<other>\]"),
        (list("abcd"), {"task": "multiclass", "positive": "a"}, "positive is for two classes"),
        (["yes", "no"] * 44 + ["maybe"], {}, "of which 2 have the 5 people"),
        ([f"note {i}" for i in range(45)], {}, "limit of 20 classes"),
        (list(range(17)), {"cv": {"folds": 40}}, "90 allow 30 folds"),
    ],
)
def test_a_mistake_is_named(cells, settings, message):
    with pytest.raises(StudyError, match=message):
        run(*with_target(cells), target="outcome", **settings)


def test_what_is_no_score_and_a_class_too_small_to_test_are_listed():
    people, given = with_target(np.arange(17).astype(str))
    people.loc[:3, "outcome"] = ["refused", "999", "", "<5"]
    result = run(people, given, target="outcome")
    assert list(result.exclusions["subject_id"]) == ["0000", "0001", "0002", "0003"]
    assert "has '999' for outcome" in result.exclusions["reason"][1]

    people, given = with_target(["unipolar", "bipolar", "control"])
    people.loc[0, "outcome"] = "bipolr"
    (reason,) = run(people, given, target="outcome").exclusions["reason"]
    assert "'bipolr'" in reason and "too few people" in reason


def test_a_score_under_another_name_is_refused():
    people, given = as_arguments(toy_sample(90, task="regression"))
    with pytest.raises(StudyError, match="total is the HAMD under another name"):
        run(people.assign(total=np.log(people["HAMD"])), given, target="HAMD", covariates="total")
    with pytest.raises(StudyError, match="Column total of structural is the HAMD"):
        run(people, {"structural": pd.DataFrame({"total": -people["HAMD"]})}, target="HAMD")
    with pytest.raises(StudyError, match=r"months is age under another name\. Write target=age"):
        run(people.assign(months=12 * people["age"]), given, target="months")


def test_controls_can_be_one_of_several_classes():
    people, given = as_arguments(toy_sample(120, task="multiclass"))
    people["diagnosis"] = np.where(people["subtype"] == "a", "control", "patient")
    people.loc[0, "diagnosis"] = "patient"
    assert run(people, given, target="subtype").verdicts["verdict"].item() == "evidence"
    people["diagnosis"] = people.pop("subtype").map({"a": "HC", "b": "MDD", "c": "BD"})
    result = run(people, given, task="multiclass")
    assert set(result.predictions["label"]) == {"HC", "MDD", "BD"}


def test_finding_the_illness_does_not_pass_for_predicting_its_severity():
    people, given = as_arguments(toy_sample(200))
    people["HAMD"] = np.random.default_rng(7).normal(
        np.where(people["diagnosis"] == "patient", 22, 3), 4
    )
    (verdict,) = run(people, given, target="HAMD").verdicts.itertuples()
    assert verdict.verdict != "evidence" and "diagnosis" in verdict.reason


def test_a_class_that_one_site_alone_has_can_be_left_out_of_training():
    people, given = as_arguments(toy_sample(150, task="multiclass"))
    people.loc[(people["subtype"] == "c") & (people["site"] != "site0"), "subtype"] = ""
    models = ["ensemble", "linear_structural", "linear_svm", "covariates"]
    result = run(
        people, given, models, target="subtype", cv={"scheme": "leave_site_out"}, workers=1
    )
    unseen = result.predictions.query("site == 'site0'")
    assert unseen["probability_c"].max() < 0.01 and "c" not in set(unseen["decision"])
