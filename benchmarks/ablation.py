"""What each idea adds to the ensemble, on the folds of finished studies that have time series.

python -m benchmarks.ablation data ck seed1 seed2 seed3
"""

import sys

import pandas as pd
from joblib import Parallel, delayed

from benchmarks.finished import finished_series, stored_stage
from mdd_kedro.estimators.training.calibration import calibrated
from mdd_kedro.estimators.training.linear_scores import fit_linear
from mdd_kedro.estimators.training.stack import fit_stack
from mdd_kedro.evaluation.metrics import auc
from mdd_kedro.modalities.preprocessing import fit_features
from mdd_kedro.parameters.models import HarmonizationParams
from mdd_kedro.validation.targets import Targets

_SHARES = {"robust_tangent": 1.0, "slow_tangent": 0.3, "fisher_z": 0.3}
RIDGE_STEPS = {
    "tangent edges": {"tangent": 1},
    "saturated signals instead": {"robust_tangent": 1},
    "smoothed signals and Fisher-z edges": _SHARES,
}
STACK_STEPS = {
    "connectivity": "weights that vary with age",
    "dynamics": "amplitude and autocorrelation",
    "structural": "structure",
    "network": "the network",
}


def fold_aucs(data, split, ensemble):
    sample = data.open()
    params = HarmonizationParams()
    known = sample.select(split.known)
    test = sample.select(split.test)
    features = {
        kind: fit_features(known, "functional", params, kind) for kind in ["tangent", *_SHARES]
    }
    tested = {kind: own.preprocessor.apply(test) for kind, own in features.items()}
    row = {}
    for step, shares in RIDGE_STEPS.items():
        fit = fit_linear([(features[kind], share) for kind, share in shares.items()], known, params)
        scores = [part.score(tested[kind]) for part, kind in zip(fit.parts, shares, strict=True)]
        row[step] = auc(test.labels, sum(scores)[:, 0])
    members = [*dict.fromkeys(ensemble["members"].tolist()), "network"]
    columns = []
    for member in (member for member in STACK_STEPS if member in members):
        columns.append(members.index(member))
        stack = fit_stack(ensemble["output.known.scores"][:, columns], Targets.of(known.subjects))
        log_odds = calibrated(ensemble["output.test.scores"][:, columns], stack)[:, 0]
        row[STACK_STEPS[member]] = auc(test.labels, log_odds)
    return row


def cumulative_aucs(data_dir, atlas, study):
    data, splits = finished_series(data_dir, study, atlas)
    ensembles = stored_stage(data_dir, study, atlas, "06_models", "ensembles")
    rows = Parallel(-1)(
        delayed(fold_aucs)(data, split, ensembles[f"{atlas}/{split.fold}/ensemble"])
        for split in splits
    )
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    data_dir, atlas, *studies = sys.argv[1:]
    table = pd.DataFrame({study: cumulative_aucs(data_dir, atlas, study) for study in studies})
    print(table.assign(mean=table.mean(axis=1)).round(4).to_string())
