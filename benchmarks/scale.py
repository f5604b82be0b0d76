"""Time, memory and disk of ``kedro run`` on a simulated cohort of any size.

    python -m benchmarks.scale 1563 atlas=dose atlas=aal,atlas_dir=/my/atlases
    python -m benchmarks.scale 1563 atlas=dose --modalities dti=matrix alff=map scores=table

Each further argument is one run's parameters, on top of two folds and one epoch per network.
Memory is the peak of all the run's processes together, with shared pages counted once (Linux).
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.running import kedro_run
from mdd_kedro.data.cohort.simulate import simulate
from mdd_kedro.engine import cache
from mdd_kedro.engine.store import Entry
from mdd_kedro.parameters.reading import SimulationParams

_SHORT = "cv.folds=2,vit.epochs=1,fusion.epochs=1,ensemble.epochs=1,tracking.enabled=false"
_STUDY = ("preprocessing", "fusion", "evaluation", "evaluation")  # the last is up to date


def run(pipeline, params):
    own = kedro_run(params, pipeline)
    forecast = f" (forecast: {own.forecast})" * bool(own.forecast)
    print(f"{pipeline}: {own.seconds:.0f} s, {own.memory / 1e9:.1f} GB{forecast}", flush=True)


def stages(data_dir):
    rows = [
        Entry(entry.path).meta | {"stage": entry.stage, "mb": entry.size / 1e6}
        for entry in cache.entries(data_dir)
    ]
    by_stage = pd.DataFrame(rows).groupby("stage", sort=False)
    return by_stage.agg(
        tasks=("mb", "size"),
        seconds=("seconds", "sum"),
        process_mb=("peak_memory_mb", "max"),
        disk_mb=("mb", "sum"),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("subjects", type=int)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--modalities", nargs="*", default=[], help="further ones, as name=kind")
    options = parser.parse_args()
    kinds = dict(one.split("=") for one in options.modalities)
    declared = "".join(f",modalities.{name}.kind={kind}" for name, kind in kinds.items())
    with tempfile.TemporaryDirectory() as cohort:
        simulate(Path(cohort), SimulationParams(subjects=options.subjects, sites=16), kinds)
        for own in options.runs:
            print(f"\nSIMULATED, {options.subjects} subjects, {own}{declared}")
            with tempfile.TemporaryDirectory() as data_dir:
                params = f"cohort={cohort},data_dir={data_dir},{_SHORT},{own}{declared}"
                for pipeline in _STUDY:
                    run(pipeline, params)
                print(stages(Path(data_dir)).round(1).to_string(), flush=True)
                for pipeline in ("explain", "final_model"):
                    run(pipeline, params)
                for bundle in sorted(Path(data_dir).glob("06_models/*/*/bundle")):
                    run("predict", f"{params},bundle={bundle},atlas={bundle.parent.name}")
