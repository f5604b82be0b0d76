"""MLflow's faults never stop a study."""

import pytest
from mlflow import MlflowClient

from tests.helpers import Study, write_cohort


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    settings = {"models": "linear_structural", "tracking__enabled": True}
    return Study(tmp_path / "data", **write_cohort(tmp_path / "cohort"), **settings)


def parent_of(client):
    (run,) = client.search_runs(
        [client.get_experiment_by_name("s").experiment_id], "metrics.mean_auc > 0"
    )
    return run


def test_artifacts_that_cannot_be_written_are_named_and_logged_later(study, tmp_path):
    (tmp_path / "mlartifacts").touch()  # a file, where a folder should be
    output = study.run("final_model")
    assert (
        "the report and its figures were not logged" in output
        and "the run was not logged" in output
    )
    assert (study.folder() / "report.html").exists()
    (tmp_path / "mlartifacts").unlink()
    assert "not logged" not in study.run("final_model")
    client = MlflowClient()
    assert len(client.list_artifacts(parent_of(client).info.run_id)) == 4


def test_a_deleted_experiment_or_run_is_logged_again(study):
    study.run()
    client = MlflowClient()
    client.delete_experiment(client.get_experiment_by_name("s").experiment_id)
    study.run()
    client.delete_run(parent_of(client).info.run_id)
    study.run()
    assert parent_of(client).info.status == "FINISHED"


def test_a_folder_serves_as_the_store(study, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    for _ in range(2):
        assert "not logged" not in study.run(None)
    assert parent_of(MlflowClient()).data.tags["verdict"] in ("evidence", "no evidence")
