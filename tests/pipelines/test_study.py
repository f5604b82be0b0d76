"""The study through ``kedro run``: what is reused, what is redone, and what can reach a prediction."""

import re
import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from kedro.pipeline import Node

from mdd_kedro.estimators.training.loop import Trainer
from mdd_kedro.testing.toy import toy_series
from tests.helpers import KEDRO, MODELS, ROOT, Study, write_cohort


def done(output):
    """The stages that did any work."""
    return set(re.findall(r"^(.*): \d+ to do", output, re.MULTILINE))


@pytest.fixture
def small(tmp_path):
    return Study(tmp_path / "data", **write_cohort(tmp_path / "cohort"))


def test_fusion_as_a_first_run_with_colons_and_nothing_on_stderr(tmp_path):
    study = Study(
        tmp_path,
        simulation__subjects=24,
        simulation__sites=2,
        models="[concat,covariates]",
        workers=2,
    )
    *options, params = study.arguments()
    result = subprocess.run(
        [KEDRO, "run", *options, f"atlas:dose,{params}"], cwd=ROOT, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert (study.folder("dose") / "SIMULATED.txt").exists()
    side_by_side = study.table("predictions")
    assert list(side_by_side) == [
        "subject_id",
        "site",
        "fold",
        "model",
        "label",
        "probability",
        "decision",
    ]
    assert side_by_side.groupby(["model", "subject_id"]).size().tolist() == [1] * 48

    shutil.rmtree(tmp_path / "06_models")
    assert "ViT" in done(study.run(workers=1))
    pd.testing.assert_frame_equal(study.table("predictions"), side_by_side, check_exact=True)


def test_only_stale_results_are_redone(simulated, tmp_path):
    cohort = shutil.copytree(simulated, tmp_path / "cohort")
    study = Study(tmp_path / "data", cohort=cohort, models="[cross_attention,concat]")
    assert {"ViT", "Graph networks"} <= done(study.run())
    assert not done(study.run())
    output = study.run(fusion__concat__dropout=0.1)
    assert done(output) == {"Graph networks"} and "Graph networks: 3 to do" in output
    assert "ViT" in done(study.run(seed=1))

    scan = next(cohort.rglob("*.nii.gz"))
    scan.touch()
    assert done(study.run()) == {"Reading grey-matter maps"}
    image = nib.load(scan)
    nib.Nifti1Image(image.get_fdata(dtype="f") * 1.01, image.affine).to_filename(scan)
    assert "ViT" in done(study.run())


def test_test_subjects_cannot_change_each_others_predictions(tmp_path):
    folder = tmp_path / "cohort"
    study = Study(tmp_path / "data", **write_cohort(folder, 48, fold=np.arange(48) // 12))
    study.run()
    before = study.table("predictions").set_index(["fold", "subject_id", "model"])["probability"]

    table, measures = (pd.read_csv(folder / f"{n}.csv", dtype=str) for n in ("cohort", "measures"))
    table.loc[:4, "diagnosis"] = table["diagnosis"].map(
        {"patient": "control", "control": "patient"}
    )
    table.loc[:4, "age"] = "90"
    measures.iloc[:5, 1:] = (5 * np.random.default_rng(0).normal(size=(5, 36))).astype(str)
    table.to_csv(folder / "cohort.csv", index=False)
    measures.to_csv(folder / "measures.csv", index=False)
    for row in range(5):
        np.save(
            folder / table["timeseries"][row], toy_series(3, np.random.default_rng(row), time=120)
        )
    study.run()
    moved = (study.table("predictions").set_index(before.index.names)["probability"] - before).abs()

    changed = moved[0].index.get_level_values("subject_id").isin(table["subject_id"][:5])
    assert (~changed).sum() == 7 * len(MODELS) and moved[0][~changed].max() < 1e-9
    assert moved[0][changed].groupby("model").max().min() > 1e-6
    assert moved[1].groupby("model").max().min() > 1e-6  # where they train, they do matter


def test_one_modality_runs_the_models_it_allows(small):
    small.run(structural_tables="[]")
    assert set(small.table("predictions")["model"]) == {
        "functional",
        "ensemble",
        "covariates",
        "linear_functional",
    }
    assert "has only functional data" in small.fail(structural_tables="[]", models="concat")


def test_one_site_one_sex_and_ids_with_leading_zeros(tmp_path):
    study = Study(tmp_path / "data", **write_cohort(tmp_path / "cohort", site="here", sex="f"))
    study.run(None)
    predictions = study.table("predictions")
    assert predictions["probability"].between(0, 1).all() and "0007" in set(
        predictions["subject_id"]
    )


def test_repeats_keep_predictions_to_one_row_per_subject(small):
    small.run(models="linear_structural", cv__repeats=2)
    assert (len(small.table("predictions")), len(small.table("predictions_all_repeats"))) == (
        36,
        72,
    )


def test_new_settings_move_earlier_results_aside(small):
    small.run(models="linear_structural")
    first = small.table("predictions")
    small.run("preprocessing", models="linear_structural", seed=1)
    assert not (small.folder() / "predictions.csv").exists()
    (kept,) = small.folder().glob("history/*/predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(kept, dtype={"subject_id": str}), first)


def test_all_atlases_share_subjects_and_folds_and_one_pass_over_the_files(
    simulated, real_data, study
):
    output = study.run(
        None,
        cohort=simulated,
        atlas="ALL",
        atlas_dir=real_data / "atlases",
        models="[concat,linear_functional]",
        cv__folds=2,
        vit__epochs=1,
    )
    assert output.count("Reading grey-matter maps: 36 to do") == 1
    folds = [
        study.table("predictions", a)[["subject_id", "fold"]] for a in ("aal", "ho", "dose", "ck")
    ]
    assert all(one.equals(folds[0]) for one in folds)
    assert len(study.table("atlas_tests", "ho").query("model == 'concat' and metric == 'auc'")) == 6
    assert len(pd.read_csv(study.folder("ho").parent / "table4_fusion.csv")) == 4


def test_training_happens_in_the_node_that_is_named_for_it(small, monkeypatch):
    running = []
    seen = set()
    run = Node.run
    fit = Trainer.fit

    def watched_run(node, inputs):
        running.append(node.name)
        outputs = run(node, inputs)
        running.pop()
        return outputs

    def watched_fit(trainer, schedule):
        seen.add((*running, type(trainer.network).__name__))
        return fit(trainer, schedule)

    monkeypatch.setattr(Node, "run", watched_run)
    monkeypatch.setattr(Trainer, "fit", watched_fit)
    small.run(models="[concat,ensemble]")
    assert seen == {
        ("structural.train_vits", "RegionViT"),
        ("fusion.train_graph_networks", "GraphClassifier"),
        ("fusion.fit_ensembles", "RegionalNetwork"),
    }


@pytest.mark.parametrize(
    ("module", "params", "extra"),
    [("optuna", {"ensemble__trials": 1}, "tuning"), ("distributed", {"workers": 2}, "cluster")],
)
def test_a_missing_extra_is_named(small, monkeypatch, module, params, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install 'mdd_kedro[{extra}]'" in small.fail(models="ensemble", **params)
