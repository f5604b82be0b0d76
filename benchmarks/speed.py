"""Times the package against the textbook implementation: ``make bench``.

Each side of a case has a fresh process of its own, and the two take turns, so that both meet the
same state of the machine and neither's memory counts for the other.
"""

import argparse
import importlib
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import torch

from benchmarks import training_cases
from mdd_kedro.engine.resources import keep_freed_memory, measured

# name: (module, calls to warm up, timed calls)
CASES = {
    "harmonize": ("study_cases", 0, 2),
    "harmonize_voxels": ("study_cases", 0, 1),
    "patch_embedding": ("training_cases", 2, 9),
    "vit_step": ("training_cases", 2, 9),
    "fusion_step": ("training_cases", 3, 41),
    "graphs": ("study_cases", 1, 5),
    "fold": ("study_cases", 0, 1),
}
SIDES = ("textbook", "ours")


def _serve(pipe, case, side, setting):
    make = getattr(importlib.import_module(f"benchmarks.{CASES[case][0]}"), case)
    if side == "ours":
        keep_freed_memory()  # as the package's own runs do
    idle = psutil.Process().memory_info().rss / 2**20
    function = make(side, setting)
    pipe.send(None)
    while pipe.recv():
        with measured() as usage:
            started = time.perf_counter()
            function()
            if setting.device != "cpu":
                torch.cuda.synchronize()
            seconds = time.perf_counter() - started
        pipe.send((seconds, usage["peak_memory_mb"] - idle))


def compare(context, case, setting):
    pipes = {}
    processes = []
    results = {side: [] for side in SIDES}
    for side in SIDES:
        pipes[side], theirs = context.Pipe()
        processes.append(
            context.Process(target=_serve, args=(theirs, case, side, setting), daemon=True)
        )
        processes[-1].start()
        theirs.close()
        pipes[side].recv()
    _, warm_up, timed = CASES[case]
    for _ in range(warm_up + timed):
        for side in SIDES:
            time.sleep(0.05)  # lets the other side's idle threads stop spinning
            pipes[side].send(True)
            results[side].append(pipes[side].recv())
    for side, process in zip(SIDES, processes, strict=True):
        pipes[side].send(False)
        process.join()
    row = {f"{side}_s": statistics.median(s for s, _ in results[side][warm_up:]) for side in SIDES}
    row["speedup"] = row["textbook_s"] / row["ours_s"]
    return row | {f"{side}_peak_mb": round(max(mb for _, mb in results[side])) for side in SIDES}


def _setting(name, options, cohort):
    if name == "spheres":
        return SimpleNamespace(layout=training_cases.spheres(), device=options.device)
    from benchmarks.samples import builtin_atlas
    from mdd_kedro.data.scans.voxels import patch_layout

    atlas = builtin_atlas(name, options.atlas_dir)
    return SimpleNamespace(
        atlas=atlas, layout=patch_layout(atlas)[0], device=options.device, cohort=cohort
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument(
        "--atlases", nargs="+", default=["dose", "aal", "ho", "ck"], help="or: spheres"
    )
    parser.add_argument("--atlas-dir")
    parser.add_argument("--fold-subjects", type=int, default=160)
    parser.add_argument("--device", default="cpu", help="for the cases that train a network")
    parser.add_argument("--output", type=Path, default=Path("data/08_reporting/benchmarks.csv"))
    options = parser.parse_args()
    rows = []
    if options.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU.")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        sorted({f"benchmarks.{CASES[case][0]}" for case in options.cases})
    )
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as cohort:
        if "fold" in options.cases:
            from mdd_kedro.data.cohort.simulate import simulate
            from mdd_kedro.parameters.reading import SimulationParams

            simulate(Path(cohort), SimulationParams(subjects=options.fold_subjects))
        settings = {name: _setting(name, options, Path(cohort)) for name in options.atlases}
        for case in options.cases:
            for name, setting in settings.items():
                rows.append({"case": case, "atlas": name} | compare(context, case, setting))
                print(
                    *(f"{v:.4g}" if isinstance(v, float) else v for v in rows[-1].values()),
                    flush=True,
                )
                pd.DataFrame(rows).to_csv(options.output, index=False, float_format="%.4g")
    print(f"\nSimulated inputs, {torch.get_num_threads()} threads, {options.device}")
    print(pd.read_csv(options.output).to_string(index=False))


if __name__ == "__main__":
    main()
