"""What a study relies on in a kind of modality."""

import numpy as np

from mdd_kedro.arrays import Array
from mdd_kedro.modalities.modality import Circumstances, GraphModality, Modality
from mdd_kedro.modalities.preprocessing import Features, Preprocessor, fit_features
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.testing.toy import require, toy_people

_FEWEST_PEOPLE = 24
_NAME = "checked"
_NEIGHBOURS = 2


def _are_close(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=1e-3, equal_nan=True)


def _check_representation(features: Features, sample: Sample) -> None:
    name = features.preprocessor.representation
    everyone = features.standardised(np.arange(len(sample)))
    require(np.isfinite(everyone).all(), f"The features '{name}' are not all finite.")
    rows = np.array([5, 2])
    loaded = Preprocessor.from_arrays(features.preprocessor.to_arrays())
    apart = loaded.apply(sample.select(rows)).standardised(np.arange(len(rows)))
    require(
        _are_close(apart, everyone[rows]), f"The features '{name}' depend on who else is there."
    )
    regions = features.representation.locate(features.modality, everyone)["regions"]
    require(
        regions.shape[1] == len(features.modality.region_columns()), "locate miscounts the regions."
    )
    require(_are_close(regions.sum(1), everyone.sum(1)), f"The regions of '{name}' do not add up.")


def _check_graphs(modality: GraphModality, features: Features) -> None:
    graphs = modality.graphs(features, _NEIGHBOURS)
    nodes = modality.nodes(features, np.arange(len(modality)))
    regions = len(modality.region_columns())
    require(nodes.shape[:2] == (len(modality), regions), "There must be one node per region.")
    require(
        _are_close(graphs.nodes(np.arange(len(modality))), nodes), "Its graphs have other nodes."
    )
    require(
        not graphs.weights[graphs.neighbours == np.arange(regions)[:, None]].any(),
        "A region is its own neighbour.",
    )
    require(
        modality.mean_nodes(features).shape == nodes[:1].shape, "mean_nodes has the wrong shape."
    )
    located = modality.locate_nodes(nodes)["regions"]
    require(located.shape == nodes.shape[:2], "locate_nodes must give [people, regions].")


def _check_copies(modality: Modality) -> None:
    """The last row repeats the first."""
    rows = np.r_[np.arange(len(modality)), 0]
    repeated = modality.select(rows)
    require(
        _are_close(repeated.values.read(), modality.values.read()[rows]), "select mixes rows up."
    )
    require(
        repeated.digest(0) == repeated.digest(len(modality)) != repeated.digest(1),
        "digest is wrong.",
    )
    found = repeated.compare(repeated.sketch(np.ones(len(rows), bool))).duplicates
    require(
        [pair[:2] for pair in found] == [(0, len(modality))],
        "compare must find a copy, and no more.",
    )


def check_modality(modality: Modality) -> None:
    """Raise ``AssertionError`` unless the modality keeps the protocol.

    It needs the data of at least 24 different people, whose covariates are made up here.
    """
    require(len(modality) >= _FEWEST_PEOPLE, f"The check needs {_FEWEST_PEOPLE} people.")
    params = Parameters()
    sample = Sample(toy_people(len(modality), np.random.default_rng(0)), {_NAME: modality})
    _check_copies(modality)
    for name in modality.representations:
        _check_representation(fit_features(sample, _NAME, params.harmonization, name), sample)
    require(
        set(modality.linear_choices) <= set(modality.representations), "A linear choice is unknown."
    )
    covered = np.unique(np.concatenate(modality.region_columns()))
    require(len(covered) == modality.values.n_features, "Some features belong to no region.")
    require(
        len(set(modality.feature_names())) == len(covered), "Each feature needs a name of its own."
    )
    if isinstance(modality, GraphModality):
        name = modality.network_input(params.harmonization)
        _check_graphs(modality, fit_features(sample, _NAME, params.harmonization, name))
    study = Circumstances(params, str, "the toy atlas", "table", True, {}, frozenset(), name=_NAME)
    sentences = modality.describe(study)
    require(
        sentences and all(one.endswith(".") for one in sentences), "describe must give sentences."
    )
