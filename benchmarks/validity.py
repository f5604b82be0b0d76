"""Checks on simulated cohorts that the study finds what is there, and nothing that is not.

python -m benchmarks.validity effects    # full-size networks, through `kedro run`
python -m benchmarks.validity null       # rates of the intervals and tests, linear models
python -m benchmarks.validity verdicts   # verdicts on designs that could pass for a finding
python -m benchmarks.validity permutations  # rates of the quick permutation test
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import designs
from mdd_kedro.config.validation import validate
from mdd_kedro.estimators.registry import choose_models
from mdd_kedro.evaluation import inference, permutation, ridge_permutation
from mdd_kedro.evaluation.confounds import confound_tests
from mdd_kedro.evaluation.metrics import fold_metrics
from mdd_kedro.evaluation.tables import Evaluation
from mdd_kedro.evaluation.verdicts import CONFOUNDED, EVIDENCE
from mdd_kedro.parameters import Parameters
from mdd_kedro.testing.toy import toy_sample
from mdd_kedro.validation.fold import Fold, predict_folds
from mdd_kedro.validation.splits import make_splits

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
                predictions = pd.read_csv(f"{folder}/08_reporting/simulated/dose/predictions.csv")
            metrics = fold_metrics(predictions, predictions.drop_duplicates("subject_id"))
            rows.append(
                {"scenario": scenario}
                | metrics.groupby("model", sort=False)["auc"].mean().round(3).to_dict()
            )
            print(seed, rows[-1], flush=True)
    return pd.DataFrame(rows).groupby("scenario", sort=False).mean()


def _null_cohort(seed):
    sample = toy_sample(200, seed, structural=0, functional=0)
    params = Parameters(seed=seed)
    models = ["linear_structural", "linear_functional"]
    chosen = choose_models(params.model_copy(update={"models": models}), sample)
    splits = make_splits(sample.subjects, params.cv, seed)
    predictions = predict_folds(sample, splits, chosen, params)
    scored = inference.score_models(predictions, sample.subjects)
    summary = inference.summarise(scored)
    pair = inference.compare(scored, ["auc"]).iloc[0]
    summary["covers"] = (summary["ci_low"] <= 0.5) & (summary["ci_high"] >= 0.5)
    confounds = confound_tests(predictions, sample.subjects)
    row = {
        f"interval of {name} covers 0.5": summary["covers"][summary["metric"] == name].mean()
        for name in ("auc", "adjusted_auc", "balanced_accuracy")
    }
    # The comparison raises a model that is under chance, so the two tests get the folds as they are.
    first, second = (scored[model]["auc"] for model in models)
    _, p_corrected = inference.corrected_t_test(first.folds - second.folds, first.ratio)
    row |= {
        "comparison rejects": pair["p_corrected"] < 0.05,
        "corrected t-test rejects": p_corrected < 0.05,
        "plain t-test rejects": inference.plain_t_test(first.folds, second.folds) < 0.05,
    }
    row |= {
        f"test of {name} rejects": (part["p"] < 0.05).mean()
        for name, part in confounds.groupby("confound")
    }
    return row


def null(cohorts):
    rows = Parallel(-1)(delayed(_null_cohort)(seed) for seed in range(cohorts))
    return pd.DataFrame(rows).astype(float).agg(["mean", "count"]).T


def _permutation_rejects(design, seed):
    sample = designs.cohort(design, seed, 0)
    params = Parameters(cv={"folds": 3 if seed % 2 else 10}, models=["linear_structural"])
    splits = make_splits(sample.subjects, params.cv, seed)
    (model,) = choose_models(params, sample, splits=splits)
    labels = ridge_permutation.labellings(sample.subjects, splits, 99, seed)
    results = []
    for fold in (Fold(sample, split, params) for split in splits):
        fold.predict(model)
        results.append(ridge_permutation.fold_results(fold.kernels(model), sample.subjects, labels))
    observed, *shuffled = ridge_permutation.mean_results(results)[model.name]
    return permutation.p_value(observed, np.array(shuffled)) <= 0.05


def permutations(cohorts, names):
    """The share of cohorts with no effect in which the quick permutation test rejects."""
    rates = {}
    for design in names:
        if design in designs.BY_TASK["multiclass"]:  # which has no quick test
            continue
        rates[design] = np.mean(
            Parallel(-1)(delayed(_permutation_rejects)(design, seed) for seed in range(cohorts))
        )
        print(design, rates[design], file=sys.stderr, flush=True)
    return pd.Series(rates)


def judge_cohort(design, seed, models, effect=0.0, params=None, covariates=("age", "sex")):
    """Each model's verdict and mean metrics on one cohort. Odd seeds get 3 folds, even ones 10."""
    sample = designs.cohort(design, seed, effect)
    params = params or Parameters(cv={"folds": 3 if seed % 2 else 10}, covariates=covariates)
    params = validate(params.model_dump() | {"models": models})
    splits = make_splits(sample.subjects, params.cv, seed)
    chosen = choose_models(params, sample, splits=splits)
    predictions = predict_folds(sample, splits, chosen, params)
    tables = Evaluation(predictions, sample.subjects, chosen, simulated=True)
    means = tables.summary.pivot(index="model", columns="metric", values="mean")
    return tables.verdicts.join(means, on="model")


def verdicts(cohorts, names, models, effect, first_seed, covariates, folds):
    """How many of the cohorts get each verdict."""
    params = folds and Parameters(cv={"folds": folds}, covariates=covariates)
    tables = []
    for design in names:
        seeds = range(first_seed, first_seed + cohorts)
        jobs = (
            delayed(judge_cohort)(design, seed, models, effect, params, covariates)
            for seed in seeds
        )
        table = pd.concat(Parallel(-1)(jobs)).assign(design=design)
        counts = table.groupby(["design", "model"], sort=False).agg(
            cohorts=("verdict", "size"),
            evidence=("verdict", lambda verdict: (verdict == EVIDENCE).sum()),
            confounded=("verdict", lambda verdict: (verdict == CONFOUNDED).sum()),
            **{
                name: (name, "mean")
                for name in table.filter(
                    ["auc", "adjusted_auc", "sensitivity", "specificity", "r", "adjusted_r"]
                )
            },
        )
        print(counts.to_string(float_format="%.3f"), file=sys.stderr, flush=True)
        tables.append(counts)
    return pd.concat(tables)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=["effects", "null", "verdicts", "permutations"])
    parser.add_argument("--cohorts", type=int, help="per scenario; by default 3, 300, 100 and 100")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--params", default="", help="for effects, such as models=ensemble")
    own = parser.add_argument_group("verdicts")
    own.add_argument("--tasks", nargs="+", choices=designs.BY_TASK, default=list(designs.BY_TASK))
    own.add_argument(
        "--designs", nargs="+", choices=designs.DESIGNS, help="by default, the tasks' own"
    )
    own.add_argument("--models", nargs="+", default=_LINEAR.split(","))
    own.add_argument("--effect", type=float, default=0.0, help="1 is a strong one")
    own.add_argument("--folds", type=int, help="by default, 3 and 10 in turn")
    own.add_argument("--first-seed", type=int, default=0)
    own.add_argument("--covariates", nargs="+", default=["age", "sex"])
    options = parser.parse_args()
    names = options.designs or [name for task in options.tasks for name in designs.BY_TASK[task]]
    if options.check == "effects":
        table = effects(options.cohorts or 3, options.scenarios, options.params)
    elif options.check == "null":
        table = null(options.cohorts or 300)
    elif options.check == "permutations":
        table = permutations(options.cohorts or 100, names)
    else:
        table = verdicts(
            options.cohorts or 100,
            names,
            options.models,
            options.effect,
            options.first_seed,
            options.covariates,
            options.folds,
        )
    print("SIMULATED DATA", table.to_string(float_format="%.3f"), sep="\n")
