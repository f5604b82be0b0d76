"""Checks of the modalities besides the paper's two.

python -m benchmarks.modalities planted       # simulated: is an effect in one modality found and located?
python -m benchmarks.modalities noise         # simulated: what does a modality of noise cost?
python -m benchmarks.modalities matrices 1563 # simulated: time and memory of a study of that many
python -m benchmarks.modalities abide <ABIDE's folder> <new folder>  # writes cohorts of matrices
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import scale
from mdd_kedro.data.cohort.simulated_modalities import KINDS, write_modalities
from mdd_kedro.evaluation.metrics import fold_metrics
from mdd_kedro.parameters.reading import SimulationParams

_NO_OTHER_EFFECT = "simulation.structural_effect=0,simulation.functional_effect=0"
_OTHERS = {"dti": "matrix", "alff": "map", "scores": "table"}


def _results(pipeline, params, folder, *names):
    kedro = Path(sys.executable).with_name("kedro")
    params = f"{params},tracking.enabled=false,data_dir={folder}"
    command = [kedro, "run", "--pipeline", pipeline, "--params", params]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return [pd.read_csv(f"{folder}/08_reporting/simulated/dose/{name}.csv") for name in names]


def _cohort(seed):
    return f"simulation.subjects=200,cv.folds=4,simulation.seed={seed},seed={seed}"


def planted(seeds):
    """The study has four modalities, and the effect is in one."""
    for name, other in (("dti", "alff"), ("alff", "dti")):
        for seed in seeds:
            declared = (
                f"modalities.dti.kind=matrix,modalities.alff.kind=map,simulation.effects.{other}=0"
            )
            params = f"{_cohort(seed)},{_NO_OTHER_EFFECT},{declared},models=ensemble"
            with tempfile.TemporaryDirectory() as folder:
                names = ("modality_ablation", "region_importance", "modality_importance")
                ablation, regions, maps = _results("explain", params, folder, *names)
            ablation = ablation[ablation["metric"] == "adjusted_auc"]
            alone = ablation[ablation["variant"] == "alone"]
            without = ablation[ablation["variant"] == "all but"]
            leading = regions[(regions["modality"] == name) & (regions["rank"] <= 24)]["node"] - 1
            regions_planted = KINDS[_OTHERS[name]].planted
            yield {
                "effect in": name,
                "seed": seed,
                "adjusted_auc": ablation["mean"].iloc[0],
                "verdict": ablation["verdict"].iloc[0],
                "evidence alone": " ".join(alone["modality"][alone["verdict"] == "evidence"]),
                "adds": " ".join(without["modality"][without["p_holm"] < 0.05]),
                "stable maps": " ".join(maps["modality"][maps["stable"]]),
                "planted regions": len(regions_planted),
                "of them in the top 15%": leading.isin(regions_planted).sum(),
            }


def noise(seeds):
    """The ensemble's AUC on the paper's two modalities, and what each third one of noise takes off it."""
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:

            def auc(declared, seed=seed, folder=folder):
                params = f"{_cohort(seed)},models=ensemble{declared}"
                (predictions,) = _results("fusion", params, folder, "predictions")
                return fold_metrics(predictions, predictions[["subject_id"]])["auc"].mean()

            row = {"seed": seed, "without": auc("")}
            for name, kind in _OTHERS.items():
                declared = f",modalities.{name}.kind={kind},simulation.effects.{name}=0"
                row[f"cost of {name}"] = row["without"] - auc(declared)
        yield row


def matrices(people):
    """A whole study of tractography alone, with its ridge, in two folds."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"ID": [f"{i:05d}" for i in range(people)], "label": np.arange(people) % 2}
    )
    table = table.assign(
        Age=rng.integers(18, 66, people),
        Sex=rng.integers(1, 3, people),
        site=rng.integers(16, size=people),
    )
    with tempfile.TemporaryDirectory() as folder:
        write_modalities(Path(folder), table, {"dti": "matrix"}, SimulationParams(sites=16))
        diagnosis = table["label"].map({0: "control", 1: "patient"})
        table.drop(columns="label").assign(diagnosis=diagnosis).to_csv(
            f"{folder}/cohort.csv", index=False
        )
        declared = "modalities.dti.kind=matrix,modalities.dti.path=dti/{subject_id}.csv"
        params = f"cohort={folder}/cohort.csv,data_dir={folder}/data,{declared},models=linear_dti"
        for pipeline in ("preprocessing", "evaluation"):
            scale.run(pipeline, f"{params},cv.folds=2,tracking.enabled=false")


def _save_correlations(series, path, as_z=False):
    with np.errstate(divide="ignore", invalid="ignore"):
        r = np.corrcoef(np.load(series).astype(float).T)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, np.arctanh(r) if as_z else r, "%.6f")


def abide(source, target):
    """``r.csv`` and ``z.csv`` have CC200 matrices. ``mixed.csv`` has four modalities, each with gaps."""
    people = pd.read_csv(source / "cohort_cc200.csv").set_index("subject_id")
    series = people.pop("timeseries").map(lambda path: str(source / path))
    for scale_name in "rz":
        paths = [f"{scale_name}/{subject}.txt" for subject in people.index]
        for own, path in zip(series, paths, strict=True):
            _save_correlations(own, target / path, scale_name == "z")
        people.assign(connectivity=paths).to_csv(target / f"{scale_name}.csv")

    rng = np.random.default_rng(0)
    series_kept, aal_kept, tables_kept, iq_kept = (
        people.index[rng.permutation(len(people)) >= len(people) // 4] for _ in range(4)
    )
    for subject in (one for one in aal_kept if (source / f"aal/{one}.npy").exists()):
        _save_correlations(source / f"aal/{subject}.npy", target / f"aal/{subject}.txt")
    (target / "freesurfer").mkdir(exist_ok=True)
    for file in (source / "freesurfer").glob("*.tsv"):
        table = pd.read_csv(file, sep="\t", index_col=0)
        table[table.index.isin(tables_kept)].to_csv(target / "freesurfer" / file.name, sep="\t")
    phenotypes = pd.read_csv(source / "as_downloaded/Phenotypic_V1_0b_preprocessed1.csv")
    iq = phenotypes.set_index("FILE_ID").loc[iq_kept, ["FIQ", "VIQ", "PIQ"]]
    people.assign(timeseries=series[series_kept]).join(iq).to_csv(target / "mixed.csv")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=["planted", "noise", "matrices", "abide"])
    parser.add_argument(
        "arguments", nargs="*", help="for planted and noise, the seeds: by default 1 2 3"
    )
    options = parser.parse_args()
    if options.check == "abide":
        abide(*(Path(one).absolute() for one in options.arguments))
    elif options.check == "matrices":
        print("SIMULATED DATA")
        matrices(int(options.arguments[0]))
    else:
        rows = {"planted": planted, "noise": noise}[options.check](options.arguments or (1, 2, 3))
        print("SIMULATED DATA", pd.DataFrame(rows).round(4).to_string(index=False), sep="\n")
