"""Studies of other modalities than the paper's, from the command to a bundle."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

from mdd_kedro import Bundle, StudyError
from mdd_kedro.data.cohort.simulate import simulate
from mdd_kedro.data.cohort.simulated_modalities import KINDS
from mdd_kedro.parameters.reading import SimulationParams
from mdd_kedro.testing.toy import toy_counts, toy_sample
from tests.helpers import ROOT, Study, write_sample

DECLARED = {
    "modalities.dti.kind": "matrix",
    "modalities.dti.path": "dti/{subject_id}.csv",
    "modalities.scores.columns": "[iq,smoking]",
}


def write(folder, n=72, seed=0, gaps=True):
    """Series, measures, tractography and scores. With ``gaps``, each of the first four people lacks one."""
    sample = toy_sample(n, seed)
    rng = np.random.default_rng(seed)
    scores = {"iq": rng.normal(100, 15, n).round(), "smoking": rng.choice(["yes", "no"], n)}
    params = write_sample(folder, sample, **scores)
    (folder / "dti").mkdir()
    for subject, counts in zip(sample.ids, toy_counts(sample.labels, rng), strict=True):
        np.savetxt(folder / f"dti/{subject}.csv", np.triu(counts), "%d", ",")
    if gaps:
        (folder / "series/0000.npy").unlink()
        (folder / "dti/0001.csv").write_text("1,2\n3")
        pd.read_csv(folder / "measures.csv", dtype=str).drop(2).to_csv(
            folder / "measures.csv", index=False
        )
        table = pd.read_csv(folder / "cohort.csv", dtype=str)
        table.loc[3, ["iq", "smoking"]] = table.loc[4, "iq"] = ""
        table.to_csv(folder / "cohort.csv", index=False)
    return params


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("four")
    study = Study(folder / "data", **write(folder / "cohort"), **DECLARED)
    study.run("explain")
    study.run("final_model")
    return study


@pytest.fixture(scope="module")
def bundle(study):
    return Bundle.load(study.data_dir / "06_models/s/custom/bundle")


def test_each_model_scores_those_it_can(study):
    scored = study.table("predictions").groupby("model")["subject_id"].agg(set)
    lacking = {model: sorted(scored["ensemble"] - ids) for model, ids in scored.items()}
    assert len(scored["ensemble"]) == 72 and study.table("exclusions").empty
    assert lacking["cross_attention"] == lacking["concat"] == ["0000", "0001", "0002"]
    assert lacking["gat_dti"] == lacking["linear_dti"] == ["0001"]
    assert (lacking["structural"], lacking["linear_scores"]) == (["0002"], ["0003"])
    checkup = study.table("checkup").query("action == 'kept without'").sort_values("subject_id")
    assert list(checkup["modality"]) == ["functional", "dti", "structural", "scores"]


def test_the_report_and_the_explanations_know_every_kind(study):
    page = study.page()
    for text in (
        "The dti matrices held streamline weights",
        "The table scores had 2 columns (iq, smoking)",
        "The fusion networks joined structural, functional and dti; scores had no regions",
        "It scored the 69 of the 72",
        "all but dti",
    ):
        assert text in page
    assert (study.folder() / "figures/modality_ablation.pdf").exists()
    regions = study.table("region_importance").query("model == 'ensemble'")
    assert list(regions["region"][regions["modality"] == "scores"]) == ["iq", "smoking"]
    assert set(regions.query("modality == 'dti' and rank <= 3")["node"]) <= {1, 2, 3, 4}
    attention = study.table("cross_attention_weights")
    np.testing.assert_allclose(
        attention.groupby(["queries", "query_region"])["attention"].sum(), 1, 1e-4
    )
    assert set(attention["keys"][attention["queries"] == "dti"]) == {"structural", "functional"}


def test_the_audit_takes_any_fusion(study):
    study.run(
        "audit", audit__folds=2, fusion__epochs=1, vit__epochs=1, data_dir=study.data_dir / "audit"
    )
    audit = pd.read_csv(study.data_dir / "audit/08_reporting/s/custom/audit.csv")
    assert audit["accuracy"].notna().all() and set(audit["model"]) == {"cross_attention"}


def probabilities(result, model="ensemble"):
    return result.predictions.query("model == @model").set_index("subject_id")["probability"]


def test_a_bundle_scores_everyone_from_what_they_have(bundle, tmp_path):
    new = write(tmp_path / "new", 24, seed=1)
    result = bundle.predict(new["cohort"], new["structural_tables"])
    assert len(probabilities(result)) == 24 and len(probabilities(result, "concat")) == 21
    flags = result.flags.query("flag == 'lacks a modality'")
    assert list(flags["subject_id"]) == ["0000", "0001", "0002", "0003"]
    assert "trained on" not in set(result.flags["flag"])
    assert "dti" not in set(bundle.explain(result, "0001", "ensemble")["modality"])
    table = pd.read_csv(new["cohort"], dtype=str)
    for row in (0, 1, 3, 4):
        table.iloc[[row]].to_csv(tmp_path / "new/one.csv", index=False)
        alone = probabilities(bundle.predict(tmp_path / "new/one.csv", new["structural_tables"]))
        assert alone.item() == pytest.approx(probabilities(result).iloc[row], abs=1e-5)


def test_a_bundle_goes_on_without_a_whole_modality_and_says_so(bundle, tmp_path):
    new = write(tmp_path / "new", 24, seed=1, gaps=False)
    result = bundle.predict(new["cohort"])
    assert "concat" not in set(result.predictions["model"]) and len(probabilities(result)) == 24
    assert result.flags["detail"].str.contains("give structural_tables").sum() == 24
    with pytest.raises(StudyError, match="needs structural data"):
        bundle.predict(new["cohort"], models="concat")


def test_new_peoples_files_may_lie_elsewhere(bundle, tmp_path):
    new = write(tmp_path / "new", 24, seed=1, gaps=False)
    expected = probabilities(bundle.predict(new["cohort"], models="linear_dti"), "linear_dti")
    (tmp_path / "new/dti").rename(tmp_path / "new/tracts")
    moved = bundle.predict(
        new["cohort"], models="linear_dti", modalities={"dti": "tracts/{subject_id}.csv"}
    )
    pd.testing.assert_series_equal(probabilities(moved, "linear_dti"), expected)
    command = Study(
        tmp_path / "data", cohort=new["cohort"], structural_tables=new["structural_tables"]
    )
    bundle.save(tmp_path / "bundle")
    command.run(
        "predict", bundle=tmp_path / "bundle", modalities__dti__path="tracts/{subject_id}.csv"
    )
    assert len(command.table("new_validation").query("factor == 'all'")) == len(bundle.models)


def test_a_bundle_knows_its_own_people_by_any_modality(study, bundle, tmp_path):
    folder = shutil.copytree(study.params["cohort"].parent, tmp_path / "again")
    table = pd.read_csv(folder / "cohort.csv", dtype=str).drop(columns="timeseries")[5:15]
    table = table.assign(dti="dti/" + table["subject_id"] + ".csv", subject_id=list("abcdefghij"))
    table.to_csv(folder / "cohort.csv", index=False)
    flags = bundle.predict(folder / "cohort.csv").flags
    assert flags["detail"].str.contains("the same dti scan").sum() == 10


def test_a_new_site_is_calibrated_with_what_it_has(bundle, tmp_path):
    new = write(tmp_path / "new", 24, seed=1)
    pd.read_csv(new["cohort"], dtype=str).assign(site="Leeds").to_csv(new["cohort"], index=False)
    calibrated = bundle.calibrate(new["cohort"], new["structural_tables"])
    before, after = (
        one.predict(new["cohort"], new["structural_tables"]) for one in (bundle, calibrated)
    )
    for model in ("linear_dti", "linear_scores", "ensemble"):
        change = probabilities(after, model) - probabilities(before, model)
        assert change.notna().all() and change.abs().max() > 1e-4


@pytest.mark.parametrize("as_z", [False, True])
def test_matrices_give_the_predictions_of_their_series(tmp_path, as_z):
    params = write_sample(tmp_path, toy_sample(48))
    study = Study(
        tmp_path / "data", cohort=params["cohort"], atlas="custom", models="linear_functional"
    )
    study.run()
    expected = study.table("predictions")["probability"]
    for file in (tmp_path / "series").iterdir():
        r = np.corrcoef(np.load(file).T)
        with np.errstate(divide="ignore"):
            np.savetxt(file.with_suffix(".txt"), np.arctanh(r.round(12)) if as_z else r)
    study.run(
        "final_model",
        inputs__connectivity="series/{subject_id}.txt",
        models="[linear_functional,ensemble]",
    )
    predictions = study.table("predictions").query("model == 'linear_functional'")
    np.testing.assert_allclose(predictions["probability"], expected, atol=1e-3)
    assert "Without the time series of functional, the ensemble had neither" in study.page()
    table = pd.read_csv(params["cohort"], dtype=str).rename(columns={"timeseries": "connectivity"})
    table["connectivity"] = f"{tmp_path}/" + table["connectivity"].str.replace(".npy", ".txt")
    scored = Bundle.load(study.data_dir / "06_models/s/custom/bundle").predict(table)
    assert (scored.flags["flag"] == "trained on").sum() == 48


def test_xcp_ds_matrices_are_read_where_it_has_no_series(tmp_path):
    sample = toy_sample(30)
    names = [f"Parcel_{i}" for i in range(12)]
    (tmp_path / "dataset_description.json").write_text("{}")
    for row, subject in enumerate(sample.ids):
        (folder := tmp_path / f"sub-{subject}/func").mkdir(parents=True)
        name = f"sub-{subject}_task-rest_space-fsLR_seg-Gordon_stat-pearsoncorrelation_relmat.tsv"
        table = pd.DataFrame(sample["functional"].series[row], columns=names).corr()
        table.to_csv(folder / name, sep="\t", index_label="Node")
    people = sample.subjects.assign(
        label=sample.subjects["label"].map({0: "control", 1: "patient"})
    )
    people.to_csv(tmp_path / "participants.tsv", sep="\t", index=False)
    study = Study(tmp_path / "data", cohort=tmp_path, atlas="Gordon", models="linear_functional")
    study.run()
    assert study.fold_aucs().mean() > 0.9


def test_the_simulator_makes_each_kind_and_its_effect_is_located(tmp_path):
    kinds = {
        "dti": "matrix",
        "alff": "map",
        "task": "timeseries",
        "fc": "connectivity",
        "scores": "table",
    }
    effects = dict.fromkeys(kinds, 2)
    simulate(tmp_path / "sim", SimulationParams(subjects=48, sites=2, effects=effects), kinds)
    declared = {f"modalities.{name}.kind": kind for name, kind in kinds.items()}
    models = f"[{','.join(f'linear_{name}' for name in kinds)}]"
    study = Study(tmp_path / "data", cohort=tmp_path / "sim", models=models, **declared)
    study.run("explain", explain__models=models)
    regions = study.table("region_importance")
    for name, kind in kinds.items():
        planted = KINDS[kind].planted
        leading = regions.query("modality == @name and rank <= 2 * @planted.size")["node"] - 1
        assert leading.isin(planted).sum() >= 0.6 * len(planted), name
    assert (study.folder() / "maps/linear_alff_alff.nii.gz").exists()
    assert set(study.table("summary")["data"]) == {"simulated"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"modalities.x.kind": "tensor"}, "no kind of modality 'tensor'"),
        ({"modalities.x.path": "x"}, "needs a kind"),
        ({"modalities.x.kind": "map"}, "Give modalities.x.path"),
        ({"modalities.x.knid": "map"}, "Did you mean modalities.x.kind"),
        ({"modalities.functional.columns": "iq"}, "Give modalities.functional another name"),
        (
            DECLARED | {"modalities.dti.path": "dwi/{subject_id}.csv"},
            "dwi/0000.csv: does not exist",
        ),
        (DECLARED | {"modalities.dti.path": "{file}"}, "no such column"),
        (
            DECLARED | {"modalities.dti.path": "series/{subject_id}.npy"},
            "flawed in dti.*time series",
        ),
        (DECLARED | {"models": "gat_scores"}, "no model 'gat_scores'"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(tmp_path, settings, message):
    study = Study(tmp_path / "data", **write(tmp_path / "cohort", 36, gaps=False), **settings)
    assert re.search(message, " ".join(study.fail("preprocessing").split()))


def test_the_docs_kind_is_one_file_and_goes_into_a_bundle(tmp_path):
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/modalities.md").read_text(), re.DOTALL
    )
    (tmp_path / "my_kinds.py").write_text(code)
    sample = toy_sample(36)
    params = write_sample(tmp_path / "cohort", sample)
    rng = np.random.default_rng(0)
    for subject, label in zip(sample.ids, sample.labels, strict=True):
        profiles = rng.normal(size=(4, 100)) + label * (np.arange(4) == 2)[:, None]
        np.savetxt(tmp_path / f"cohort/{subject}.csv", profiles, delimiter=",")
    declared = {
        "modalities.fa.kind": "my_kinds.TractProfiles",
        "modalities.fa.path": "{subject_id}.csv",
    }
    study = Study(tmp_path / "data", **params, **declared, models="linear_fa")
    bundle = tmp_path / "data/06_models/s/custom/bundle"

    def run(pipeline, **more):
        command = [sys.executable, "-m", "mdd_kedro", "run", *study.arguments(pipeline, **more)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert run("final_model").returncode == 0
    assert study.fold_aucs().mean() > 0.9 and "sampled at 100 points" in study.page()
    with pytest.raises(StudyError, match=r"trust=\[my_kinds.TractProfiles\]"):
        Bundle.load(bundle)
    assert run("predict", bundle=bundle, trust="my_kinds", explain__subject="0003").returncode == 0
    assert study.table("new_explanation")["region"][0] == "Region_3"


def test_gaps_go_through_several_atlases_repeats_permutations_export_and_mlflow(tmp_path):
    params = write(tmp_path / "cohort", 48)
    paths = {
        f"timeseries_{name}": pd.read_csv(params["cohort"])["timeseries"] for name in ("one", "two")
    }
    pd.read_csv(params["cohort"], dtype=str).assign(**paths).to_csv(params["cohort"], index=False)
    settings = {
        "atlas": "[one,two]",
        "models": "[ensemble,linear_dti]",
        "cv.repeats": 2,
        "cv.folds": 2,
    }
    study = Study(tmp_path / "data", **params | DECLARED | settings, tracking__enabled=True)
    study.run("evaluation", evaluation__permutations=1, evaluation__permuted_models="linear_dti")
    scored = study.table("predictions", "two")["model"].value_counts().to_dict()
    assert scored == {"ensemble": 48, "multi_atlas_ensemble": 48, "linear_dti": 47}
    assert study.table("permutation_test", "one")["p"].item() == 0.5
    client = MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name("s").experiment_id])
    folds = [
        run.data.params
        for run in runs
        if "fold" in run.data.tags and run.info.run_name.endswith(" linear_dti, one")
    ]
    assert sum(int(fold["n_test"]) for fold in folds) == 2 * 47
    study.run("export")
    with np.load(study.folder("one") / "export/fold_1.npz") as exported:
        assert np.isnan(exported["dti"]).all(1).tolist() == [False, True, *[False] * 46]
