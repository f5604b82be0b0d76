"""What `explain` makes of cross-attention networks that have never seen a label, on the demo's cohort.

python -m benchmarks.random_weights 4    # draws of the weights
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from scipy.stats import rankdata

from benchmarks.samples import builtin_atlas, read_sample
from mdd_kedro.data.cohort.simulate import PLANTED, simulate
from mdd_kedro.estimators.graph_networks import CROSS_ATTENTION
from mdd_kedro.estimators.shared_steps import Embedding, Harmonization
from mdd_kedro.estimators.training.classifier import FittedClassifier
from mdd_kedro.estimators.training.embedding import FittedVit
from mdd_kedro.explain.importance import TOP_SHARE, fold_importance, modality_table
from mdd_kedro.nn.vit import RegionViT
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.links import Logistic
from mdd_kedro.validation.splits import make_splits
from mdd_kedro.validation.targets import Targets


def _untrained_importance(sample, split, params):
    fold = Fold(sample, split, params)

    def plant(step, fitted):
        fold.steps.loaded[step.key] = fitted
        fold.trained_on[step.key] = []

    torch.manual_seed(split.seed)
    vit = RegionViT(sample["structural"].layout, params.vit).eval()
    preprocessor = fold.fit(Harmonization("structural")).preprocessor
    plant(Embedding("structural"), FittedVit(vit, preprocessor))
    for graphs in CROSS_ATTENTION.inputs:
        fold.fit(graphs)
    network = CROSS_ATTENTION.new_network(fold.training).eval()
    plant(CROSS_ATTENTION, FittedClassifier(CROSS_ATTENTION, network, Logistic()))
    return fold_importance(fold, CROSS_ATTENTION, Targets.of(sample.subjects).select(split.test))


def verdict(sample, planted, params, seed):
    """For each modality: whether its map counts as stable, and the planted regions that lead it."""
    splits = make_splits(sample.subjects, params.cv, seed)
    maps = [_untrained_importance(sample, split, params) for split in splits]
    folds = {name: np.stack([one[name] for one in maps]) for name in maps[0]}
    table = modality_table(folds, planted, 1 / (len(splits) - 1)).set_index("modality")
    for modality, regions in planted.items():
        ranks = rankdata(-folds[f"{modality}.regions"].mean(0))
        table.loc[modality, "planted_in_top"] = (ranks[regions] <= TOP_SHARE * len(ranks)).sum()
    return table[["stable", "planted_in_top"]]


if __name__ == "__main__":
    defaults = Parameters()
    with tempfile.TemporaryDirectory() as folder:
        simulate(Path(folder), defaults.simulation)
        cohort = read_sample(Path(folder), builtin_atlas("dose"))
    draws = (delayed(verdict)(cohort, PLANTED, defaults, seed) for seed in range(int(sys.argv[1])))
    print("SIMULATED DATA", pd.concat(Parallel(-1)(draws)).to_string(), sep="\n")
