"""Kills, full disks, damaged files and a dead MLflow server: the same command must finish the job."""

import errno
import random
import resource
import socket
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from filelock import FileLock
from mlflow import MlflowClient
from sqlalchemy import Engine, event

from mdd_kedro.__main__ import commands
from mdd_kedro.datasets import tracking
from tests.helpers import KEDRO, ROOT, Study, write_cohort


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort")) | {
        "models": "[concat,linear_functional]",
        "fusion.epochs": 30,
        "fusion.patience": 30,
    }


@pytest.fixture(scope="module")
def unbroken(settings, tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("unbroken"), **settings)
    study.run()
    return study.table("predictions")


@pytest.fixture
def study(settings, tmp_path):
    return Study(tmp_path / "data", **settings)


def statuses(experiment="s"):
    client = MlflowClient()
    return [
        run.info.status
        for run in client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    ]


@pytest.fixture
def own_mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")


def test_sigkill_at_random_moments(study, unbroken, own_mlflow):
    rng = random.Random(0)
    kills = 0
    for stage in ("Harmonisation", "ViT", "Graph networks"):
        command = [KEDRO, "run", *study.arguments(tracking__enabled=True)]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
            next(line for line in process.stdout if line.startswith(stage))
            time.sleep(rng.uniform(0, 0.5))
            process.kill()
        kills += process.returncode == -9
    study.run(tracking__enabled=True)
    pd.testing.assert_frame_equal(study.table("predictions"), unbroken, check_exact=True)
    assert kills == 3 and statuses() == ["FINISHED"] * 8


def test_a_full_disk(study, unbroken, monkeypatch):
    save = np.save
    calls = iter(range(10**6))

    def fills_up(path, array, **options):
        if next(calls) == 150:
            path.write_bytes(b"\x93NUMPY")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(path, array, **options)

    monkeypatch.setattr(np, "save", fills_up)
    assert "The disk is full" in study.fail()
    study.run()
    pd.testing.assert_frame_equal(study.table("predictions"), unbroken, check_exact=True)


def test_damaged_cache_files_are_rebuilt(study, unbroken):
    study.run()
    cut, flipped, emptied = (
        next(study.data_dir.rglob(name))
        for name in ("*.embeddings.npy", "*.predicted.npy", "connectivity/*/manifest.json")
    )
    cut.write_bytes(cut.read_bytes()[:1000])
    flipped.write_bytes(flipped.read_bytes()[:-3] + b"abc")
    emptied.write_bytes(b"")
    assert study.run().count("is damaged and will be rebuilt") == 3
    pd.testing.assert_frame_equal(study.table("predictions"), unbroken, check_exact=True)


def test_a_stopped_mlflow_server_does_not_stop_the_study(study, unbroken, monkeypatch, tmp_path):
    with socket.socket() as closed:  # bound, so no one else has the port, but not listening
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert "MLflow is unavailable" in study.run(tracking__enabled=True)
    pd.testing.assert_frame_equal(study.table("predictions"), unbroken, check_exact=True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    assert "to do" not in study.run(tracking__enabled=True)
    assert statuses() == ["FINISHED"] * 8


def test_runs_left_open_by_ctrl_c_are_replaced(study, own_mlflow, monkeypatch):
    create = tracking._create

    def interrupted(client, experiment, run, tags):
        if "fold 2" in run.name:
            raise KeyboardInterrupt
        return create(client, experiment, run, tags)

    with monkeypatch.context() as patch:
        patch.setattr(tracking, "_create", interrupted)
        assert "The same command continues" in study.fail(tracking__enabled=True)
    assert "RUNNING" in statuses()
    study.run(tracking__enabled=True)
    assert statuses() == ["FINISHED"] * 8


def test_ctrl_c_while_the_mlflow_store_is_being_made(study, own_mlflow):
    def interrupt(_connection, _cursor, statement, *_):
        if "CREATE TABLE input_tags" in statement:
            raise KeyboardInterrupt

    event.listen(Engine, "before_cursor_execute", interrupt)
    try:
        assert "The same command continues" in study.fail(tracking__enabled=True)
    finally:
        event.remove(Engine, "before_cursor_execute", interrupt)
    assert "Logged to MLflow" in study.run(tracking__enabled=True)
    assert statuses() == ["FINISHED"] * 8


def test_a_second_run_of_the_same_study_is_told_so(study):
    with FileLock(study.data_dir / "08_reporting/s/custom/.lock"):
        assert "Another run is writing" in study.fail()
        study.run("preprocessing", study="other")


def test_a_killed_writes_draft_goes_and_a_users_file_stays(study):
    study.run("preprocessing")
    files = [study.folder() / name for name in (".draft-0a1b2c3d-checkup.csv", ".draft-notes.txt")]
    for file in files:
        file.touch()
    study.run("preprocessing")
    assert [file.exists() for file in files] == [False, True]


def test_freeing_the_cache_keeps_results_and_what_is_in_use(study, unbroken):
    study.run(seed=1)
    study.run()
    cache = ["cache", "--data-dir", str(study.data_dir)]
    assert "vits" in CliRunner().invoke(commands, cache).output
    CliRunner().invoke(commands, [*cache, "--free", "stale"], catch_exceptions=False)
    assert len(list(study.data_dir.rglob("*.embeddings.npy"))) == 3 and "to do" not in study.run()
    CliRunner().invoke(commands, [*cache, "--free", "all"], catch_exceptions=False)
    assert not list(study.data_dir.rglob("*.npy"))
    assert len(list(study.folder().rglob("predictions.csv"))) == 2


def test_freeing_the_cache_deletes_only_what_it_wrote(study):
    study.run("preprocessing")
    scans = study.data_dir / "01_raw/mystudy/scans"
    entry = next(study.data_dir.glob("04_feature/s/connectivity/*/"))
    own = {
        scans / "0123456789abcdef0123/t1.nii": "",
        scans / "0123456789abcdef0123/manifest.json": '{"format": 1, "files": {"t1.nii": 1}}',
        scans / "0123456789abcdef0124.partial/t1.nii": "",
        scans / "dataset.json": '{"Name": "mine"}',
        entry.parent / "notes.json": "[1, 2]",
        entry / "notes.txt": "",
    }
    for file, text in own.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    for what in ("stale", "all"):
        arguments = ["cache", "--data-dir", str(study.data_dir), "--free", what]
        assert CliRunner().invoke(commands, arguments).exit_code == 0
    assert not list(study.data_dir.rglob("*.npy"))
    study.run("preprocessing")
    assert all(file.exists() for file in own)


def test_a_write_that_is_cut_short_ends_in_a_message(study):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    command = [KEDRO, "run", *study.arguments()]
    result = subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, preexec_fn=limit_file_size
    )
    assert "The disk is full" in result.stderr and "Traceback" not in result.stderr
