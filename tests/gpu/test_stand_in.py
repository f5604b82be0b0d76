"""The networks' branches for a GPU, from training to explanation, on a stand-in device."""

import json
import subprocess
import sys

import pytest

from tests.helpers import ROOT

OURS = ["cross_attention", "concat", "ensemble"]
SHELF = ["gcn", "bnt", "brainnetcnn"]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def results():
    run = python("-m", "tests.gpu.on_the_stand_in", *OURS, *SHELF)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize("name", OURS + SHELF)
def test_it_mixes_no_devices_and_gives_the_cpus_results(results, name):
    assert results[name]["copies in all"] > 0 and results[name]["difference"] < 1e-4


@pytest.mark.parametrize("name", OURS)
def test_a_step_copies_nothing_to_or_from_the_host(results, name):
    assert results[name]["steps"] > 0 and results[name]["copies in steps"] == 0


def test_the_stand_in_notices_both_mistakes():
    run = python(
        "-c",
        """
import torch
from tests.gpu import stand_in
with stand_in.switched_on():
    there = torch.ones(3, device=stand_in.DEVICE)
    there.sum().item()
    print(stand_in.copies.total())
    there + torch.ones(3)
""",
    )
    assert run.stdout == "1\n" and "on the device and on the host" in run.stderr
