"""Times what users call, on a small and a large simulated input, after imports.

python -m benchmarks.interfaces [case ...]
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifier

from benchmarks.running import kedro_run
from mdd_kedro import Harmonizer, cross_validate
from mdd_kedro.data.cohort.images import Grid, grey_matter_template
from mdd_kedro.data.cohort.simulated_brains import as_nifti
from mdd_kedro.evaluation.tables import TABLES
from mdd_kedro.testing.toy import toy_people


def cohort(n, features):
    rng = np.random.default_rng(0)
    people = toy_people(n, rng, sites=max(3, min(n // 100, 25)))
    values = rng.normal(size=(n, features)) + 0.1 * people[["label"]].to_numpy()
    diagnosis = people.pop("label").map({0: "control", 1: "patient"})
    return people.assign(subject_id="sub-" + people["subject_id"], diagnosis=diagnosis), values


def study(n, features, model="linear_features"):
    people, values = cohort(n, features)
    own = {"ridge": RidgeClassifier()} if model == "ridge" else {}
    return partial(cross_validate, people, {"features": values}, [model], own, simulated=True)


def our_ridge(_, n, features):
    return study(n, features)


def own_estimator(_, n, features):
    return study(n, features, "ridge")


def verdicts_and_tables(_, n, features):
    result = study(n, features)()
    return lambda: [getattr(result, name) for name in TABLES]


def report(folder, n, features):
    return partial(study(n, features)().report, folder / "report.html")


def harmonizer(_, n, features):
    people, values = cohort(n, features)
    table = people[["age", "sex", "site"]].join(pd.DataFrame(values).add_prefix("f"))
    return partial(Harmonizer().fit_transform, table)


def checked(folder, params):
    """Everything up to the folds' harmonisers, as a command: so with its start."""
    return partial(kedro_run, f"{params},data_dir={folder}/data", "preprocessing")


def table_of_measures(folder, n, regions):
    people, values = cohort(n, regions)
    people.to_csv(folder / "cohort.csv", index=False)
    names = [f"lh_region{i}_thickness" for i in range(regions)]
    pd.DataFrame(2.5 + values / 10, people["subject_id"], names).to_csv(folder / "measures.csv")
    return checked(folder, f"cohort={folder}/cohort.csv,structural_tables={folder}/measures.csv")


def series_as_text(folder, n, regions):
    people, _ = cohort(n, 1)
    rng = np.random.default_rng(1)
    header = "\t".join(f"region{i}" for i in range(regions))
    for subject in people["subject_id"]:
        series = rng.normal(size=(150, regions)) + rng.normal(size=(150, 1))
        np.savetxt(folder / f"{subject}.tsv", series, "%.5f", "\t", header=header, comments="")
    people.assign(timeseries=people["subject_id"] + ".tsv").to_csv(
        folder / "cohort.csv", index=False
    )
    return checked(folder, f"cohort={folder}/cohort.csv,atlas=custom")


def fmriprep(folder, n, volumes):
    """Each person has a 4D image at 3 mm, and its confounds."""
    people, _ = cohort(n, 1)
    people = people.rename(columns={"subject_id": "participant_id"}).assign(site="one")
    people.to_csv(folder / "participants.tsv", sep="\t", index=False)
    (folder / "dataset_description.json").write_text("{}")
    grid = Grid.standard((61, 73, 61), 3.0)
    brain = grey_matter_template(grid)[..., None] > 0.01
    rng = np.random.default_rng(1)
    names = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"] + [
        "white_matter",
        "csf",
    ]
    for subject in people["participant_id"]:
        (folder / subject / "func").mkdir(parents=True)
        start = f"{folder}/{subject}/func/{subject}_task-rest_"
        bold = f"{start}space-MNI152NLin6Asym_desc-preproc_bold"
        data = brain * (1000 + 20 * rng.standard_normal((*grid.shape, volumes), np.float32))
        Path(f"{bold}.nii.gz").write_bytes(as_nifti(data.T, grid))
        Path(f"{bold}.json").write_text(json.dumps({"RepetitionTime": 2}))
        confounds = pd.DataFrame(rng.normal(size=(volumes, len(names))), columns=names)
        confounds.to_csv(f"{start}desc-confounds_timeseries.tsv", sep="\t", index=False)
    return checked(folder, f"cohort={folder},atlas=dose,cv.folds=3")


ARRAYS = ((100, 400), (2000, 400), (800, 19900))
CASES = {
    our_ridge: ARRAYS,
    own_estimator: ARRAYS,
    verdicts_and_tables: ((100, 20), (10000, 20)),
    report: ((100, 20), (10000, 20)),
    harmonizer: ((100, 400), (2000, 19900)),
    table_of_measures: ((100, 150), (10000, 150)),
    series_as_text: ((100, 200), (2000, 200)),
    fmriprep: ((12, 60), (24, 200)),
}

if __name__ == "__main__":
    print("SIMULATED DATA")
    for case, sizes in CASES.items():
        for size in sizes if case.__name__ in sys.argv or len(sys.argv) == 1 else ():
            with tempfile.TemporaryDirectory() as folder:
                call = case(Path(folder), *size)
                started = time.perf_counter()
                call()
                print(f"{case.__name__} {size}: {time.perf_counter() - started:.1f} s", flush=True)
