"""Checks on simulated cohorts that the study finds what is there, and nothing that is not.

python -m benchmarks.validity effects    # full-size networks, through `kedro run`
python -m benchmarks.validity null       # rates of the intervals and tests, linear models
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from mdd_kedro.evaluation import inference, permutation
from mdd_kedro.evaluation.confounds import confound_tests
from mdd_kedro.evaluation.metrics import fold_metrics
from mdd_kedro.parameters import Parameters
from mdd_kedro.training.protocol import run_fold
from mdd_kedro.training.splits import make_splits
from tests.helpers import toy_sample

_NONE = "simulation.structural_effect=0,simulation.functional_effect=0"
_SITES = f"{_NONE},simulation.site_effect=2,simulation.patient_share_spread=0.3"
_LINEAR = "linear_structural,linear_functional"
_ALL = f"models=[cross_attention,{_LINEAR}]"
SCENARIOS = {
    "no effect": f"{_NONE},simulation.patient_share_spread=0,{_ALL}",
    "structure only": "simulation.functional_effect=0,models=[cross_attention,structural]",
    "function only": "simulation.structural_effect=0,models=[cross_attention,functional]",
    "coupling only": f"{_NONE},simulation.coupling_effect=0.5,models=[ensemble,concat,{_LINEAR}]",
    "site only": f"{_SITES},{_ALL}",
    "site only, no ComBat": f"{_SITES},harmonization.site=false,models=[{_LINEAR}]",
}


def effects(seeds, scenarios, override):
    rows = []
    for scenario in scenarios:
        for seed in range(1, seeds + 1):
            with tempfile.TemporaryDirectory() as folder:
                size = f"simulation.subjects=200,cv.folds=4,simulation.seed={seed},seed={seed}"
                params = f"{size},{SCENARIOS[scenario]},{override},tracking.enabled=false,data_dir={folder}"
                command = [
                    Path(sys.executable).with_name("kedro"),
                    "run",
                    "--pipeline",
                    "fusion",
                    "--params",
                    params,
                ]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                metrics = fold_metrics(
                    pd.read_csv(f"{folder}/08_reporting/simulated/dose/predictions.csv")
                )
            rows.append(
                {"scenario": scenario}
                | metrics.groupby("model", sort=False)["auc"].mean().round(3).to_dict()
            )
            print(seed, rows[-1], flush=True)
    return pd.DataFrame(rows).groupby("scenario", sort=False).mean()


def _null_cohort(seed, permutations):
    sample, params = toy_sample(200, seed, structural=0, functional=0), Parameters(seed=seed)
    models = ["linear_structural", "linear_functional"]
    predictions = pd.concat(
        sample.subjects.iloc[split.test][["subject_id", "site", "label"]].assign(
            model=model, probability=p, fold=split.fold, repeat=1
        )
        for split in make_splits(sample.subjects, params.cv, seed)
        for model, p in run_fold(sample, split, models, params).items()
    )
    metrics, ratio = fold_metrics(predictions), inference.size_ratio(predictions)
    summary, pair = inference.summarise(metrics, ratio), inference.compare(metrics, ratio).iloc[0]
    summary["covers"] = (summary["ci_low"] <= 0.5) & (summary["ci_high"] >= 0.5)
    confounds = confound_tests(predictions, sample.subjects)
    row = {
        f"interval of {name} covers 0.5": summary["covers"][summary["metric"] == name].mean()
        for name in ("auc", "accuracy")
    }
    row |= {
        "corrected t-test rejects": pair["p_corrected"] < 0.05,
        "plain t-test rejects": pair["p_plain"] < 0.05,
    }
    row |= {
        f"test of {name} rejects": (part["p"] < 0.05).mean()
        for name, part in confounds.groupby("confound")
    }
    if permutations:
        null = [
            permutation.shuffled_aucs(sample, models[:1], params, i)[models[0]]
            for i in range(permutations)
        ]
        observed = metrics["auc"][metrics["model"] == models[0]].mean()
        row["permutation test rejects"] = permutation.p_value(observed, np.array(null)) <= 0.05
    return row


def null(cohorts):
    """The permutation test is costly, so a quarter of the cohorts get one, of 19 permutations."""
    rows = Parallel(-1)(
        delayed(_null_cohort)(seed, 19 * (seed % 4 == 0)) for seed in range(cohorts)
    )
    return pd.DataFrame(rows).astype(float).agg(["mean", "count"]).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=["effects", "null"])
    parser.add_argument(
        "--cohorts", type=int, help="per scenario; by default 3 for effects and 300 for null"
    )
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--params", default="", help="for effects, such as models=ensemble")
    options = parser.parse_args()
    table = (
        effects(options.cohorts or 3, options.scenarios, options.params)
        if options.check == "effects"
        else null(options.cohorts or 300)
    )
    print("SIMULATED DATA", table.to_string(float_format="%.3f"), sep="\n")
