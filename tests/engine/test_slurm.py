"""Against a real SLURM of one node, which these tests start on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, closing
from functools import partial

import pandas as pd
import pytest

from mdd_kedro.engine import slurm
from mdd_kedro.engine.scheduler import Scheduler
from mdd_kedro.errors import StudyError
from mdd_kedro.parameters import Parameters
from tests.helpers import Study, write_cohort

CONF = """
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
KillWait=2
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=node Default=YES MaxTime=60 State=UP
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def wait_until(is_so):
    deadline = time.monotonic() + 90
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture(scope="module", autouse=True)
def _cluster(tmp_path_factory):
    if not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch"))):
        assert not os.environ.get("CI"), "CI must install SLURM."
        pytest.skip("needs SLURM and MUNGE")
    folder = tmp_path_factory.mktemp("slurm")
    host = socket.gethostname().partition(".")[0]
    conf = CONF.format(
        host=host, user=getpass.getuser(), folder=folder, ports=[free_port(), free_port()]
    )
    (folder / "slurm.conf").write_text(conf)
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1")  # it is loaded, and never used
    (folder / "munge.key").write_bytes(os.urandom(64))
    (folder / "spool").mkdir()
    munge = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "log", "seed")]
    with ExitStack() as running, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setattr(slurm, "POLL_SECONDS", 0.5)
        log = running.enter_context((folder / "log").open("w"))

        def start(*command):
            daemon = running.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            running.callback(daemon.terminate)

        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *munge)
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node")
        wait_until(lambda: output_of("sinfo", "--noheader", "--format=%T") == "idle")
        yield


@pytest.fixture(autouse=True)
def _no_job_is_left():
    yield
    wait_until(lambda: not output_of("squeue", "--noheader"))


def job(folder, **changes):
    return {
        "cores": 1,
        "memory": "2GB",
        "walltime": "00:10:00",
        "log_directory": str(folder),
    } | changes


def run_on_slurm(call, folder, **changes):
    params = Parameters(workers=1, cluster={"slurm": job(folder, **changes)})
    with closing(Scheduler(params, folder)) as scheduler:
        return scheduler.run([call], "A task")


def test_a_study_and_its_final_model_train_in_jobs_as_they_do_here(tmp_path):
    settings = write_cohort(tmp_path) | {"models": "functional"}
    local = Study(tmp_path / "local", **settings)
    on_slurm = {f"cluster.slurm.{name}": value for name, value in job(tmp_path).items()}
    remote = Study(tmp_path / "remote", **settings, **on_slurm)
    local.run()
    remote.run("final_model")
    pd.testing.assert_frame_equal(
        remote.table("predictions"), local.table("predictions"), check_exact=True
    )


def test_even_a_single_task_leaves_the_login_node(tmp_path):
    (number,) = run_on_slurm(partial(os.getenv, "SLURM_JOB_ID"), tmp_path)
    assert number.isdigit()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"queue": "absent"}, "SLURM refused the job: .*invalid partition"),
        ({"walltime": "05:00:00"}, "never start the job: Partition"),
        ({"python": "/bin/false"}, "never reached this machine at 127.0.0.1. Set cluster.host"),
    ],
)
def test_a_job_that_cannot_work_ends_the_run_with_its_reason(changes, message, tmp_path):
    with pytest.raises(StudyError, match=message):
        run_on_slurm(os.getpid, tmp_path, **changes)


def ending_its_job(folder, times):
    """SLURM ends a cancelled job as it does one that has passed its wall time."""

    def task():
        (folder / f"try{os.environ['SLURM_JOB_ID']}").touch()
        if len(list(folder.glob("try*"))) <= times:
            subprocess.run(["scancel", os.environ["SLURM_JOB_ID"]])
            time.sleep(60)
        return "done"

    return task


def test_a_job_that_ends_is_replaced(tmp_path):
    assert run_on_slurm(ending_its_job(tmp_path, 1), tmp_path) == ["done"]
    assert len(list(tmp_path.glob("try*"))) == 2


def test_jobs_that_keep_ending_stop_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "_TRIES_PER_WORKER", 1)
    with pytest.raises(StudyError, match=r"cluster\.slurm\.walltime"):
        run_on_slurm(ending_its_job(tmp_path, 99), tmp_path)
