"""One finished study with everything switched on: its tables, report, MLflow runs and notebook."""

import json
import os
import re
import sqlite3

import nbclient
import nbformat
import pandas as pd
import pytest
from mlflow import MlflowClient
from PIL import Image
from sklearn.metrics import roc_auc_score

from tests.helpers import MODELS, ROOT, Study, write_cohort

SITES = ["<script>alert(1)</script>", "=1+1", "$x^$"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    cohort = write_cohort(folder / "cohort", 60, site=SITES * 20)
    study = Study(
        folder / "data",
        **cohort,
        tracking__enabled=True,
        evaluation__permutations=19,
        evaluation__permuted_models="linear_structural",
    )
    study.output = study.run(None)
    return study


def test_metrics_follow_from_the_predictions(finished):
    metrics = finished.table("metrics")
    assert list(metrics) == [
        "model",
        "fold",
        "accuracy",
        "sensitivity",
        "specificity",
        "precision",
        "f1",
        "auc",
    ]
    predictions = finished.table("predictions").groupby(["model", "fold"], sort=False)
    assert list(metrics["auc"]) == pytest.approx(
        [roc_auc_score(p["label"], p["probability"]) for _, p in predictions]
    )
    table = pd.read_csv(finished.folder().parent / "table6_all_models.csv").set_index("model")
    assert table["accuracy"]["concat"] == pytest.approx(
        100 * metrics.query("model == 'concat'")["accuracy"].mean(), abs=0.01
    )
    assert str(finished.folder() / "report.html") in finished.output


def test_the_permutation_test_finds_the_effect(finished):
    (row,) = finished.table("permutation_test").itertuples()
    assert row.p == 0.05 and abs(row.null_mean - 0.5) < 0.08


def test_the_report_is_offline_anonymous_and_keeps_text_as_text(finished):
    page = finished.page()
    assert "<script" not in page and "&lt;script&gt;alert(1)" in page
    assert not re.search(r"https?://|Simulated", page) and str(finished.data_dir.parent) not in page
    assert not re.search(r"(?<![.\d])00[0-5]\d\b", page)  # the subject IDs
    auc = finished.table("metrics").query("model == 'cross_attention'")["auc"].mean()
    assert f"AUC {auc:.2f} (95%" in page
    assert (finished.folder() / "figures/roc.pdf").read_bytes().startswith(b"%PDF")
    assert "'=1+1" in set(finished.table("predictions")["site"])


def test_mlflow_has_a_parent_per_model_a_child_per_fold_and_no_subject(finished):
    finished.run(None)
    client = MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name("s").experiment_id])
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    assert (len(runs), len(children)) == (4 * len(MODELS), 3 * len(MODELS))
    assert {run.info.status for run in runs} == {"FINISHED"}
    (run,) = (run for run in children if run.info.run_name == "fold 2 concat, custom")
    assert run.data.metrics["auc"] == pytest.approx(
        finished.table("metrics").query("model == 'concat' and fold == 2")["auc"].item()
    )
    assert len(client.get_metric_history(run.info.run_id, "vit_validation_loss")) == 2
    assert (
        run.data.metrics["peak_memory_mb"] > 50
        and run.data.params["fusion.learning_rate"] == "0.01"
    )
    assert {"data_fingerprint", "split_fingerprint"} <= set(run.data.tags)
    dump = "".join(
        sqlite3.connect(os.environ["MLFLOW_TRACKING_URI"].removeprefix("sqlite:///")).iterdump()
    )
    assert "'0007'" not in dump and "alert(1)" not in dump
    assert not any(client.list_artifacts(run.info.run_id) for run in children)


def runs_by_name():
    client = MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name("s").experiment_id])
    return {run.info.run_name: run for run in runs}


def test_means_and_folds_never_share_a_metric_and_a_run_lasts_as_its_work_did(finished):
    runs = runs_by_name()
    parent, child = runs["concat, custom"], runs["fold 2 concat, custom"]
    assert not set(parent.data.metrics) & set(child.data.metrics)
    summary = finished.table("summary").query("model == 'concat' and metric == 'auc'")
    logged = [parent.data.metrics[f"mean_auc{end}"] for end in ("", "_ci_low", "_ci_high")]
    assert logged == pytest.approx(list(summary[["mean", "ci_low", "ci_high"]].iloc[0]))
    lasted = (child.info.end_time - child.info.start_time) / 1000
    assert lasted == pytest.approx(child.data.metrics["seconds"], abs=0.002)


def test_a_parent_has_the_report_and_the_ensemble_shows_its_members(finished):
    runs = runs_by_name()
    client = MlflowClient()
    files = {one.path for one in client.list_artifacts(runs["ensemble, custom"].info.run_id)}
    assert files == {"report.html", "summary.csv", "verdicts.csv", "figures"}
    fold = runs["fold 1 ensemble, custom"]
    assert len(client.get_metric_history(fold.info.run_id, "network2_validation_loss")) == 2
    members = {name: auc for name, auc in fold.data.metrics.items() if name.startswith("member_")}
    assert {"member_structural_auc", "member_dynamics_auc"} < set(members)
    assert members["member_structural_auc"] > 0.8 and len(set(members.values())) > 1


def test_figures_come_for_print_and_references_as_bibtex(finished):
    assert Image.open(finished.folder() / "figures/roc.png").info["dpi"] == pytest.approx(
        (300, 300), abs=0.1
    )
    entries = (finished.folder() / "references.bib").read_text()
    assert "author = {Alotaibi, N. M. and Alhothali, A. M.}" in entries
    assert entries.count("@article{") == finished.page().split('id="references"')[1].count("<li>")


def test_the_checklist_has_every_item_and_its_links_lead_somewhere(finished):
    page = finished.page()
    checklist = page.split('id="checklist"')[1].split("</table>")[0]
    items = ", ".join(re.findall(r"<tr><td[^>]*>([^<]*)", checklist)).split(", ")
    assert len(set(items)) == len(items) == 52
    assert {int(item.rstrip("abcdefg")) for item in items} == set(range(1, 28))
    assert set(re.findall(r'href="#([^"]*)', page)) <= set(re.findall(r'id="([^"]*)', page))


def test_the_notebook_runs(finished):
    notebook = nbformat.read(ROOT / "notebooks/explore.ipynb", 4)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    params = {"study": "s", "atlas": "custom", "data_dir": str(finished.data_dir)}
    cell.source = f"PARAMS = {json.dumps(params)}"
    nbclient.NotebookClient(
        notebook, resources={"metadata": {"path": ROOT / "notebooks"}}
    ).execute()
    assert "linear_functional" in str(notebook.cells) and "image/png" in str(notebook.cells)


def test_the_audit_is_marked_invalid_and_leaves_the_results_alone(tmp_path):
    study = Study(
        tmp_path / "data",
        **write_cohort(tmp_path / "cohort", 60),
        models="structural",
        audit__folds=3,
    )
    study.run(None)
    predictions = (study.folder() / "predictions.csv").read_bytes()
    output = study.run("audit")
    assert output.index("Cost:") < output.index("Audit: 40 to do")
    table = study.table("audit")
    assert len(table) == 14 and table["validity"].str.startswith("INVALID").all()
    assert (study.folder() / "predictions.csv").read_bytes() == predictions
    assert "ViT trained on everyone" in study.page()


def test_leave_site_out_says_that_test_sites_are_uncorrected(tmp_path):
    study = Study(
        tmp_path / "data", **write_cohort(tmp_path / "cohort"), cv__scheme="leave_site_out"
    )
    assert "no site correction" in study.run(None, models="[linear_functional,covariates]")
    assert study.table("predictions").groupby("fold")["site"].nunique().tolist() == [1, 1, 1]
    assert "36 test subjects came from a site" in study.page()
