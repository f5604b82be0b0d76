import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

from mdd_kedro.bundle import Bundle
from mdd_kedro.bundle.storage import FORMAT
from mdd_kedro.errors import StudyError
from tests.helpers import PORTABLE, Study, write_cohort

FIXTURES = Path(__file__).parents[1] / "fixtures"
IN_A_FRESH_PROCESS = """
import sys, mlflow, pandas as pd
table = pd.read_csv("cohort.csv", dtype=str).assign(structural_tables="measures.csv")
mlflow.pyfunc.load_model(sys.argv[1]).predict(table).to_csv("through_mlflow.csv", index=False)
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A bundle that has been moved away from its study, whose data and cache are then deleted."""
    folder = tmp_path_factory.mktemp("trained")
    study = Study(
        folder / "data",
        **write_cohort(folder / "cohort", 60),
        study="final",
        tracking__enabled=True,
    )
    study.run("final_model")
    shutil.move(folder / "data/06_models/final/custom/bundle", folder / "moved")
    shutil.move(
        folder / "data/06_models/final/custom/bundle.private.npz", folder / "moved.private.npz"
    )
    shutil.rmtree(folder / "data")
    shutil.rmtree(folder / "cohort")
    return folder / "moved"


@pytest.fixture(scope="module")
def bundle(trained):
    return Bundle.load(trained)


@pytest.fixture
def new(tmp_path, monkeypatch):
    """New people, in the working directory."""
    write_cohort(tmp_path, 24, seed=1, age=40)
    for name, column in (("cohort.csv", "subject_id"), ("measures.csv", "id")):
        table = pd.read_csv(tmp_path / name, dtype=str)
        table.assign(**{column: "9" + table[column]}).to_csv(tmp_path / name, index=False)
    monkeypatch.chdir(tmp_path)
    return pd.read_csv("cohort.csv", dtype=str)


def user(tmp_path, bundle):
    study = Study(
        tmp_path / "out",
        bundle=bundle,
        cohort=tmp_path / "cohort.csv",
        structural_tables=tmp_path / "measures.csv",
    )
    return study


def test_every_way_of_scoring_gives_the_same_probability(trained, bundle, new, tmp_path):
    together = bundle.predict("cohort.csv", "measures.csv")
    assert set(together.probabilities["model"]) == set(PORTABLE) and together.flags.empty
    alone = bundle.predict(
        new.drop(columns="diagnosis")[5:6].assign(site="SITE2"), "measures.csv"
    ).probabilities
    np.testing.assert_allclose(
        alone["probability"],
        together.probabilities.query("subject_id == '90005'")["probability"],
        atol=1e-5,
    )

    client = MlflowClient()
    (run,) = client.search_runs(
        [client.get_experiment_by_name("final").experiment_id], "run_name = 'custom final model'"
    )
    subprocess.run(
        [sys.executable, "-c", IN_A_FRESH_PROCESS, f"runs:/{run.info.run_id}/model"], check=True
    )
    logged = client.download_artifacts(run.info.run_id, "model", str(tmp_path))
    assert list(Path(logged).rglob("bundle.json")) and not list(Path(logged).rglob("*private*"))
    study = user(tmp_path, trained)
    study.run("predict", explain__subject="90005")
    for table in (pd.read_csv("through_mlflow.csv"), study.table("new_predictions")):
        np.testing.assert_allclose(
            table["probability"], together.probabilities["probability"], atol=1e-5
        )
        assert list(table["decision"]) == list(together.predictions["decision"])
    assert list(study.table("new_predictions")) == [
        "subject_id",
        "model",
        "probability",
        "decision",
    ]
    assert (
        study.table("new_validation")
        .query("model == 'linear_functional' and factor == 'all'")["auc"]
        .item()
        > 0.9
    )
    assert "On 24 new people" in study.page("new_validation.html")
    assert len(study.table("new_explanation")) == 24


def test_measures_are_found_under_another_spelling(bundle, new):
    table = pd.read_csv("measures.csv", dtype=str)
    table.rename(columns=lambda name: name.upper().replace("_", " ")).to_csv("up.csv", index=False)
    clean, typed = (bundle.predict(new, name).probabilities for name in ("measures.csv", "up.csv"))
    pd.testing.assert_frame_equal(typed, clean)


def test_the_bundle_holds_no_ids_and_no_pickle(trained, bundle):
    assert {path.name for path in trained.iterdir()} == {
        "bundle.json",
        "arrays.safetensors",
        "model_card.md",
    }
    manifest = (trained / "bundle.json").read_text()
    assert '"0007"' not in manifest and not re.search(r'"[0-9a-f]{8,40}"', manifest)
    assert not any(60 in array.shape for array in bundle.arrays.values())
    assert "For research only" in (trained / "model_card.md").read_text()


def test_flags_and_exclusions(bundle, new, tmp_path):
    write_cohort(tmp_path / "training", 60)
    new.loc[0, "site"] = "elsewhere"
    new.loc[1, "age"] = "90"
    new.loc[2, "timeseries"] = "training/series/0007.npy"
    new.loc[3, "timeseries"] = "absent.npy"
    series = np.load(new["timeseries"][4])
    np.save(new["timeseries"][4], series + 3 * series[:, :1])
    result = bundle.predict(new, "measures.csv")
    assert result.flags[["subject_id", "flag"]].to_numpy().tolist() == [
        ["90000", "unseen site"],
        ["90001", "age out of range"],
        ["90002", "trained on"],
        ["90003", "lacks a modality"],
        ["90004", "unlike the training scans"],
    ]
    assert result.exclusions.empty
    assert list(bundle.predict(new, models="functional").exclusions["subject_id"]) == ["90003"]


def test_calibration_removes_a_new_sites_shift_without_labels(trained, bundle, new, tmp_path):
    known = bundle.predict(new, "measures.csv").probabilities
    measures = pd.read_csv("measures.csv", dtype={"id": str}).set_index("id")
    measures.to_csv("unshifted.csv")
    (measures + 2).to_csv("measures.csv")
    new.assign(site="elsewhere").drop(columns="diagnosis").to_csv("cohort.csv", index=False)
    user(tmp_path, trained).run("calibrate")
    calibrated = Bundle.load(tmp_path / "out/06_models/s/custom/bundle")

    before, after = (
        b.predict("cohort.csv", "measures.csv", ["linear_structural"]) for b in (bundle, calibrated)
    )
    assert (
        before.probabilities["probability"].mean() > 0.9
        and abs(after.probabilities["probability"].mean() - 0.5) < 0.1
    )
    assert after.flags.empty
    np.testing.assert_allclose(
        calibrated.predict(new, "unshifted.csv").probabilities["probability"],
        known["probability"],
        atol=1e-6,
    )
    with pytest.raises(StudyError, match="10 are needed"):
        bundle.calibrate(new.assign(site="elsewhere")[:5], "measures.csv")


def test_wrong_inputs_get_clear_errors(trained, bundle, new, tmp_path):
    assert "trained on atlas custom, not aal" in user(tmp_path, trained).fail(
        "predict", atlas="aal"
    )
    with pytest.raises(
        StudyError, match=r"needs structural data.*models=\[functional,ensemble,linear_functional\]"
    ):
        bundle.predict(new, models="concat")
    assert len(bundle.predict(new, models=["functional"]).probabilities) == 24
    with pytest.raises(StudyError, match="knows sex as"):
        bundle.predict(new.assign(sex="1"), "measures.csv")
    np.save("wide.npy", np.random.default_rng(0).normal(size=(80, 20)))
    with pytest.raises(StudyError, match="has 20 regions"):
        bundle.predict(new.assign(timeseries="wide.npy"), "measures.csv")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("arrays.safetensors", lambda content: content[:-1] + b"x", "damaged"),
        ("bundle.json", lambda content: content[:100], "damaged"),
        (
            "bundle.json",
            lambda content: content.replace(b'"neighbours": 10', b'"neighbours": 11'),
            "damaged",
        ),
        ("bundle.json", lambda content: json.dumps({"format": 99}).encode(), "has format 99"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(trained, tmp_path, name, change, message):
    copy = shutil.copytree(trained, tmp_path / "bundle")
    (copy / name).write_bytes(change((copy / name).read_bytes()))
    with pytest.raises(StudyError, match=message):
        Bundle.load(copy)


def test_a_bundle_of_grey_matter_maps_reads_any_orientation(simulated, study, tmp_path):
    study.run("final_model", cohort=simulated, models="[cross_attention,ensemble]", cv__folds=2)
    bundle = Bundle.load(study.data_dir / "06_models/s/dose/bundle")
    result = bundle.predict(simulated)
    assert result.flags.query("flag == 'trained on'")["subject_id"].nunique() == 36
    person = result.sample.subjects[:1].assign(gm=tmp_path / "flipped.nii")
    nib.load(result.sample.subjects["gm"][0]).as_reoriented([[0, -1], [1, 1], [2, 1]]).to_filename(
        person["gm"][0]
    )
    np.testing.assert_allclose(
        bundle.predict(person).probabilities["probability"],
        result.probabilities["probability"][::36],
        atol=1e-3,
    )
    assert "SIMULATED" in (study.data_dir / "06_models/s/dose/bundle/model_card.md").read_text()


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_bundle_of_every_format_still_scores_as_it_did(version, monkeypatch, tmp_path):
    monkeypatch.chdir(FIXTURES / "format_1")
    folder = FIXTURES / f"format_{version}"
    assert json.loads((folder / "bundle/bundle.json").read_text())["format"] == version
    expected = pd.read_csv(folder / "expected.csv", dtype={"subject_id": str})
    cohort = folder / "cohort.csv" if version == 5 else "cohort.csv"
    Bundle.load(folder / "bundle").save(tmp_path / "saved again")
    for bundle in (Bundle.load(folder / "bundle"), Bundle.load(tmp_path / "saved again")):
        result = bundle.predict(cohort, "measures.csv")
        pd.testing.assert_frame_equal(result.probabilities, expected, atol=1e-4)
        parts = bundle.explain(result, "0003", "ensemble")
        assert parts["modality"].isin(["structural", "functional"]).sum() == 16


@pytest.mark.parametrize("task", ["score", "classes"])
def test_so_does_a_bundle_of_another_task(task, monkeypatch):
    monkeypatch.chdir(FIXTURES / "format_1")
    folder = FIXTURES / "format_6" / task
    result = Bundle.load(folder / "bundle").predict("cohort.csv", "measures.csv")
    expected = pd.read_csv(folder / "expected.csv", dtype={"subject_id": str})
    pd.testing.assert_frame_equal(result.probabilities, expected, atol=1e-4)


@pytest.mark.parametrize("version", range(1, 5))
def test_an_earlier_formats_ensemble_scores_from_one_modality_too(version, monkeypatch):
    monkeypatch.chdir(FIXTURES / "format_1")
    result = Bundle.load(FIXTURES / f"format_{version}/bundle").predict(
        "cohort.csv", models="ensemble"
    )
    probability = result.probabilities["probability"]
    assert probability[3:].mean() > probability[:3].mean()  # the last three are patients


def test_an_old_bundles_hashes_still_work_and_move_beside_it_when_it_is_saved(tmp_path):
    bundle = Bundle.load(FIXTURES / "format_2/bundle")
    bundle.save(tmp_path / "bundle")
    assert "hashes" not in (tmp_path / "bundle/bundle.json").read_text()
    training = write_cohort(tmp_path / "training", regions=8)
    for own in (bundle, Bundle.load(tmp_path / "bundle")):
        result = own.predict(training["cohort"], training["structural_tables"])
        assert (result.flags["flag"] == "trained on").any() and not result.overlap_checked


def test_saving_into_a_folder_of_other_files_is_refused_and_moves_nothing(bundle, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis/chapter.txt").touch()
    with pytest.raises(StudyError, match="holds other files"):
        bundle.save(tmp_path / "thesis")
    assert [path.name for path in sorted(tmp_path.rglob("*"))] == ["thesis", "chapter.txt"]
