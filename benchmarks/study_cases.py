"""Benchmarks of the steps around training, and of a whole fold. Only the fold uses a GPU."""

import numpy as np
import pandas as pd

from benchmarks import textbook_study as textbook
from benchmarks.samples import read_sample
from mdd_kedro.arrays import Rows, spans
from mdd_kedro.data.cohort.discover import read_cohort
from mdd_kedro.data.cohort.dpabi import COLUMNS
from mdd_kedro.data.cohort.request import Request
from mdd_kedro.data.scans.connectivity import Series, edge_table, to_matrices
from mdd_kedro.data.scans.voxels import patch_layout
from mdd_kedro.estimators.graph_networks import CONCAT, CROSS_ATTENTION, FUNCTIONAL, STRUCTURAL
from mdd_kedro.harmonize.harmonizer import Covariates, Harmonizer
from mdd_kedro.modalities.features.graphs import nearest_neighbours
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.splits import make_splits

COHORT = 1563
FIXED_EPOCHS = Parameters(
    harmonization={"cautious": False},  # as the textbook's ComBat
    vit={"epochs": 4, "patience": 4},
    fusion={"epochs": 12, "patience": 12},
)
_VALUES_THAT_FIT = 100_000_000  # the textbook needs about 100 bytes for each


def _harmonize(side, n, features):
    rng = np.random.default_rng(0)
    subjects = pd.DataFrame(
        {
            "subject_id": range(n),
            "age": rng.uniform(18, 65, n),
            "sex": rng.choice(["male", "female"], n),
        }
    ).assign(site=[f"S{i % 16}" for i in range(n)])
    values = rng.standard_normal((n, features), np.float32)
    shifts = rng.normal(0, 0.3, (17, features))
    for row, age in enumerate(subjects["age"]):
        values[row] += shifts[row % 16] + np.sin(age / 15) * shifts[16]
    train = np.arange(n * 9 // 10)
    covariates = Covariates.of(subjects)
    if side == "textbook":
        return lambda: textbook.harmonize(values, subjects, train)
    settings = FIXED_EPOCHS.harmonization
    return lambda: Harmonizer.fit(Rows(values, train), covariates[train], settings).transform(
        values, covariates
    )


def harmonize(side, setting):
    """The atlas's edges, for the paper's cohort."""
    regions = setting.layout.n_regions
    return _harmonize(side, COHORT, regions * (regions - 1) // 2)


def harmonize_voxels(side, setting):
    """The atlas's voxels, for as much of the paper's cohort as the textbook can hold."""
    voxels = len(setting.layout.positions)
    return _harmonize(side, min(COHORT, _VALUES_THAT_FIT // voxels), voxels)


def graphs(side, setting):
    series = list(
        np.random.default_rng(0).standard_normal((400, 140, setting.layout.n_regions), np.float32)
    )
    if side == "textbook":
        return lambda: textbook.functional_graphs(textbook.connectivity(series))

    def ours():
        edges = edge_table(Series.stack(series))
        return [nearest_neighbours(to_matrices(edges[rows]), 10) for rows in spans(len(edges), 64)]

    return ours


def fold(side, setting):
    atlas = setting.atlas
    params = FIXED_EPOCHS.model_copy(update={"device": setting.device})
    subjects = read_cohort(Request(setting.cohort, (atlas.name,), params.inputs)).subjects
    split = make_splits(subjects, params.cv, 0)[0]

    def ours():
        own = Fold(read_sample(setting.cohort, atlas), split, params)
        return {
            model.name: own.predict(model)
            for model in (CROSS_ATTENTION, CONCAT, STRUCTURAL, FUNCTIONAL)
        }

    if side == "ours":
        return ours
    geometry = patch_layout(atlas)
    paths = subjects[f"timeseries_{atlas.name}"]
    return lambda: textbook.fold(subjects, paths, COLUMNS[atlas.name], *geometry, split, params)
