"""Whole commands, each beside its peer: the second half of ``make bench``.

python -m benchmarks.commands <folder of public data>

The earlier release is taken from the repository's history, and runs on the present libraries.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.running import kedro_run, measure

RELEASE = "a9c8827"  # 0.2.0


def study(params, pipeline="__default__", checkout=None):
    """From nothing, with an MLflow store of its own. Also returns the bytes that it left."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
        own = kedro_run(f"{params},data_dir={folder}", pipeline, checkout)
        return own, sum(file.stat().st_size for file in Path(folder).glob("0[5-7]*/**/*"))


def against_release(params, release):
    earlier, _ = study(params, checkout=release)
    ours, disk = study(params)
    took = (
        f"{ours.seconds / 60:.1f} min, {ours.memory / 1e9:.1f} GB of memory and {disk / 1e6:.0f} MB"
    )
    forecast = f"; it took {took}, against a forecast of {ours.forecast}"
    return f"0.2.0 {earlier.seconds:.0f} s, now {ours.seconds:.0f} s{forecast}"


def abide(data):
    return f"cohort={data}/abide/cohort_cc200.csv,atlas=ck,atlas_dir={data}/atlases"


def plain_script(data, *arguments):
    return measure(
        [
            sys.executable,
            "-m",
            "benchmarks.plain_script",
            data / "abide/cohort_cc200.csv",
            *arguments,
        ]
    )


def permutations(data, _):
    """scikit-learn's time is that of one permutation, times 1,000."""
    ours, _ = study(f"{abide(data)},models=linear_functional,tracking.enabled=false")
    peer = 1000 * float(plain_script(data, "1").output.split()[-1])
    test = ours.stage_seconds("Permutations")
    fits = ours.stage_seconds("Baselines")
    return f"scikit-learn {peer:.0f} s, ours {test:.1f} s, after {fits:.1f} s for the study's fits"


def linear_abide(data, _):
    ours, _ = study(f"{abide(data)},models=linear_functional,tracking.enabled=false", "fusion")
    return f"the plain script {plain_script(data).seconds:.1f} s, ours {ours.seconds:.1f} s"


def linear_depression(data, release):
    files = (
        f"cohort={data}/depression/cohort.csv,structural_tables={data}/depression/freesurfer.csv"
    )
    earlier, ours = (
        study(f"{files},models=[linear_structural,covariates]", checkout=one)[0]
        for one in (release, None)
    )
    return f"0.2.0 {earlier.seconds:.1f} s, now {ours.seconds:.1f} s"


def default_abide(data, release):
    return against_release(abide(data), release)


def default_maps(_, release):
    return against_release("study=simulated", release)


def arithmetic_limit(*_):
    """The rate of a large matrix product on all cores, which no step can pass."""
    values = np.ones((3000, 3000), np.float32)
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        values @ values.copy()
        seconds.append(time.perf_counter() - started)
    return f"{2 * 3000**3 / min(seconds) / 1e9:.0f} GFLOP/s"


CASES = {
    case.__name__: case
    for case in (
        arithmetic_limit,
        permutations,
        linear_abide,
        linear_depression,
        default_abide,
        default_maps,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.run(
            ["git", "archive", RELEASE], capture_output=True, check=True
        ).stdout
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        for name in options.cases:
            print(f"{name}: {CASES[name](options.data.resolve(), release)}", flush=True)
