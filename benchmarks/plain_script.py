"""What a researcher would write for ABIDE: nilearn, neuroHarmonize and ``RidgeCV`` on Fisher-z edges.

python -m benchmarks.plain_script <cohort table> [permutations]

With a number, it times scikit-learn's ``permutation_test_score`` instead, without harmonisation.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from neuroHarmonize import harmonizationApply, harmonizationLearn
from nilearn.connectome import ConnectivityMeasure
from sklearn.covariance import EmpiricalCovariance
from sklearn.linear_model import RidgeCV
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import StratifiedKFold, permutation_test_score

PENALTIES = np.logspace(1, 6, 19)


def read(table):
    people = pd.read_csv(table)
    series = [np.load(table.parent / path).astype(float) for path in people["timeseries"]]
    alive = [one.std(0).all() for one in series]
    measure = ConnectivityMeasure(
        EmpiricalCovariance(), "correlation", vectorize=True, discard_diagonal=True
    )
    edges = measure.fit_transform(
        [one for one, is_alive in zip(series, alive, strict=True) if is_alive]
    )
    return people[alive].reset_index(drop=True), np.arctanh(edges)


def cross_validate(people, edges, labels, folds):
    covariates = pd.DataFrame(
        {"SITE": people["site"], "age": people["age"], "sex": pd.factorize(people["sex"])[0]}
    )
    aucs = []
    strata = people["site"] + people["diagnosis"]  # neuroHarmonize needs every site in a test fold
    for train, test in folds.split(edges, strata):
        model, known = harmonizationLearn(edges[train], covariates.iloc[train])
        new = harmonizationApply(edges[test], covariates.iloc[test], model)
        aucs.append(
            roc_auc_score(labels[test], RidgeCV(PENALTIES).fit(known, labels[train]).predict(new))
        )
    return np.mean(aucs)


if __name__ == "__main__":
    people, edges = read(Path(sys.argv[1]))
    labels = pd.factorize(people["diagnosis"])[0]
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    if len(sys.argv) == 2:
        print(cross_validate(people, edges, labels, folds))
    else:
        count = int(sys.argv[2])
        scorer = make_scorer(roc_auc_score)
        started = time.perf_counter()
        permutation_test_score(
            RidgeCV(PENALTIES), edges, labels, cv=folds, n_permutations=count, scoring=scorer
        )
        print((time.perf_counter() - started) / (count + 1))
