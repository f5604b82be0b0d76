import pytest

from mdd_kedro.engine.resources import memory_limit

MB = 1 << 20


@pytest.fixture(autouse=True)
def _outside_slurm(monkeypatch):
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step",
            "sys/fs/cgroup/job/step/memory.max": "max",
            "sys/fs/cgroup/job/memory.max": 300 * MB,
        },
        {"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": 300 * MB},
        {
            "proc/self/cgroup": "5:cpu:/other\n4:memory:/job",
            "sys/fs/cgroup/memory/job/memory.limit_in_bytes": 300 * MB,
        },
    ],
)
def test_a_control_group_limits_the_memory(files, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_limit(tmp_path) == 300 * MB


@pytest.mark.parametrize(
    "job", [{"MEM_PER_NODE": "400"}, {"MEM_PER_CPU": "100", "CPUS_ON_NODE": "4"}]
)
def test_so_does_a_slurm_job(job, tmp_path, monkeypatch):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert memory_limit(tmp_path) == 400 * MB
