import os
import signal
import threading
import time
from contextlib import ExitStack

import pandas as pd
import psutil
import pytest
import yaml
from distributed import LocalCluster

from mdd_kedro.engine.cluster import connect, local_workers, slurm_cluster
from mdd_kedro.errors import StudyError
from mdd_kedro.parameters import ClusterParams
from tests.helpers import ROOT, Study, write_cohort


def test_a_scheduler_gives_the_local_predictions_though_a_worker_is_killed(tmp_path):
    settings = write_cohort(tmp_path) | {
        "models": "concat",
        "fusion.epochs": 100,
        "fusion.patience": 100,
    }
    local = Study(tmp_path / "local", **settings)
    remote = Study(tmp_path / "remote", **settings)
    local.run()
    killed = []
    deadline = time.monotonic() + 300

    def kill_one_in_mid_fold(cluster):
        while (
            len(list(remote.data_dir.glob("06_models/s/networks/*.partial"))) < 2
            and time.monotonic() < deadline
        ):
            time.sleep(0.02)
        killed.append(cluster.workers[0].pid)
        os.kill(killed[0], signal.SIGKILL)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        threading.Thread(target=kill_one_in_mid_fold, args=(cluster,), daemon=True).start()
        remote.run(cluster__address=cluster.scheduler_address)
    assert killed
    pd.testing.assert_frame_equal(
        remote.table("predictions"), local.table("predictions"), check_exact=True
    )


def test_our_own_cluster_listens_on_loopback_only_and_uses_tls(tmp_path):
    with ExitStack() as resources:
        client = connect(ClusterParams(), 2, ["3", "5"], tmp_path, resources).client
        assert client.scheduler.address.startswith("tls://127.0.0.1")
        assert set(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == {"3", "5"}
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = {
            c.laddr.ip
            for p in processes
            for c in p.net_connections()
            if c.status == psutil.CONN_LISTEN
        }
        assert listening == {"127.0.0.1"}


def test_gpus_are_dealt_out_in_turn():
    workers = local_workers(3, ["0", "1"], {})
    assert [w["options"]["env"]["CUDA_VISIBLE_DEVICES"] for w in workers.values()] == [
        "0",
        "1",
        "0",
    ]


def test_an_unencrypted_scheduler_on_another_machine_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "mdd_kedro.engine.cluster.Client", lambda *_, **__: pytest.fail("it tried to connect")
    )
    with ExitStack() as resources, pytest.raises(StudyError, match="unencrypted"):
        connect(ClusterParams(address="tcp://cluster.invalid:8786"), 1, [], tmp_path, resources)


def test_the_slurm_examples_job_script(tmp_path):
    params = ClusterParams(
        **yaml.safe_load((ROOT / "conf/slurm/parameters.yml").read_text())["cluster"]
    )
    with slurm_cluster(params, str(tmp_path)) as cluster:
        script = cluster.job_script()
    assert "#SBATCH --cpus-per-task=4" in script and "--nthreads 1" in script
    assert "tls://127.0.0.1" in script and f"--tls-key {tmp_path}" in script
