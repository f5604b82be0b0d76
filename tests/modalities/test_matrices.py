"""A cohort's matrices: what they are taken for, what is wrong with them, and tractography's own steps."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from benchmarks.samples import builtin_atlas, read_taken
from mdd_kedro.arrays import Rows
from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.scans.connectivity import to_matrices
from mdd_kedro.errors import StudyError
from mdd_kedro.modalities.preprocessing import fit_features
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.modalities.streamlines import Streamlines
from mdd_kedro.parameters.models import HarmonizationParams
from mdd_kedro.testing import check_modality
from mdd_kedro.testing.toy import toy_counts, toy_people, toy_series

N = 30
CUSTOM = Atlas("custom", [])
UPPER = np.triu_indices(12, 1)


def correlations(effect=6, regions=12, time=80):
    rng = np.random.default_rng(0)
    return np.array([np.corrcoef(toy_series(1, rng, regions, effect, time).T) for _ in range(N)])


def with_diagonal(matrices, value):
    return np.where(np.eye(matrices.shape[-1], dtype=bool), value, matrices)


def fisher(matrices, diagonal=np.inf):
    return with_diagonal(np.arctanh(with_diagonal(matrices, 0)), diagonal)


def write_people(folder, **columns):
    people = toy_people(N, np.random.default_rng(0))
    people["diagnosis"] = people.pop("label").map({0: "control", 1: "patient"})
    people.assign(**columns).to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def read(folder, matrices, kind=None, atlas=CUSTOM, **inputs):
    """As ``connectivity``, or as a declared modality of that kind."""
    for i, matrix in enumerate(matrices):
        table = pd.DataFrame(matrix)
        is_named = isinstance(matrix, pd.DataFrame)
        table.to_csv(folder / f"{i:04d}.csv", header=is_named, index=is_named, na_rep="NaN")
    pattern = "{subject_id}.csv"
    settings = (
        {"modalities": {"own": {"kind": kind, "path": pattern}}}
        if kind
        else {"inputs": {"connectivity": pattern} | inputs}
    )
    (taken,) = read_taken(write_people(folder), atlas, **settings)[1].values()
    return taken


def flaws(taken):
    return {int(f.subject_id): f.check for f in taken.findings if f.action == "flawed"}


@pytest.mark.parametrize("kind", [None, "matrix"])
@pytest.mark.parametrize(
    ("scale", "diagonal"),
    [
        ("r", 1),
        ("r", 0),
        ("r", np.nan),
        ("z", np.inf),
        ("z", 0),
        ("z", np.nan),
        ("z", 1),
        ("z", 18.7),
    ],
)
def test_r_and_z_give_the_same_edges(tmp_path, kind, scale, diagonal):
    r = correlations()
    taken = read(tmp_path, (fisher if scale == "z" else with_diagonal)(r, diagonal), kind)
    assert (taken.modality.notes["measure"], flaws(taken)) == (scale, {})
    np.testing.assert_allclose(taken.modality.values.read(), np.arctanh(r[:, *UPPER]), atol=1e-4)
    stated = next(f.reason for f in taken.findings if f.check == "kind of matrix")
    assert ("correlations (r)" in stated) == (scale == "r")


@pytest.mark.parametrize(("effect", "regions", "time"), [(1.9, 12, 80), (0, 60, 30)])
def test_z_is_known_though_few_or_no_values_exceed_one(tmp_path, effect, regions, time):
    z = fisher(correlations(effect, regions, time), 0)
    assert (np.abs(z).max((1, 2)) > 1).mean() < 0.3
    taken = read(tmp_path, z)
    assert (taken.modality.notes["measure"], flaws(taken)) == ("z", {})


def test_weak_z_that_nothing_gives_away_can_be_declared(tmp_path):
    z = fisher(correlations(0), 0)
    assert read(tmp_path, z).modality.notes["measure"] == "r"
    np.testing.assert_allclose(
        read(tmp_path, z, connectivity_scale="z").modality.values.read(), z[:, *UPPER], atol=1e-6
    )


def test_files_on_the_other_scale_are_found(tmp_path):
    r = correlations()
    strays = np.concatenate([fisher(r[:2], 0), with_diagonal(r[2:], 0)])
    assert flaws(read(tmp_path, strays)) == {0: "other scale", 1: "other scale"}
    strays = np.concatenate([r[:2], fisher(r[2:])])
    assert flaws(read(tmp_path, strays)) == {0: "other scale", 1: "other scale"}
    by_site = np.where((np.arange(N) % 3 == 0)[:, None, None], with_diagonal(r, 0), fisher(r, 0))
    assert flaws(read(tmp_path, by_site)) == dict.fromkeys(range(0, N, 3), "other scale")


def test_each_flaw_of_a_correlation_matrix_is_named(tmp_path):
    matrices = list(correlations())
    matrices[0] = matrices[0][:9, :9]
    matrices[1][4] = matrices[1][:, 4] = np.nan
    matrices[2][5] = matrices[2][:, 5] = 0
    matrices[3][0, 1] = matrices[3][1, 0] = np.nan
    matrices[4] = matrices[4] * np.outer(np.arange(1, 13), np.arange(1, 13))
    matrices[5] = with_diagonal(np.full((12, 12), -0.9), 1)
    matrices[6] = np.random.default_rng(0).normal(size=(80, 12))
    assert flaws(read(tmp_path, matrices[:-1])) == {
        0: "wrong region count",
        1: "dead regions",
        2: "dead regions",
        3: "non-finite values",
        4: "not correlations",
        5: "not correlations",
        6: "wrong shape",
        N - 1: "missing file",
    }


def test_counts_are_not_taken_for_connectivity(tmp_path):
    taken = read(tmp_path, toy_counts(np.zeros(N), np.random.default_rng(0)))
    assert len(flaws(taken)) == N and "kind=matrix" in taken.findings[0].reason


def test_a_region_that_nearly_all_lack_is_dropped_and_names_put_files_in_order(tmp_path):
    r = correlations()
    names = list("ABCDEFGHIJKL")
    tables = [pd.DataFrame(one.copy(), names, names) for one in r]
    for table in tables[1:]:
        table["C"] = table.loc["C"] = np.nan
    tables[5] = tables[5].iloc[::-1, ::-1]
    taken = read(tmp_path, tables)
    assert not flaws(taken) and "C" not in taken.modality.regions().values()
    kept = np.delete(np.delete(r[5], 2, 0), 2, 1)[np.triu_indices(11, 1)]
    np.testing.assert_allclose(taken.modality.values.read()[5], np.arctanh(kept), atol=1e-4)


def test_dpabis_matrix_of_all_atlases_gives_the_studys(tmp_path):
    r = np.corrcoef(np.random.default_rng(0).normal(size=(1568, 60)))
    savemat(tmp_path / "ROICorrelation_FisherZ_0000.mat", {"ROICorrelation_FisherZ": fisher(r)})
    inputs = {"connectivity": "ROICorrelation_FisherZ_{subject_id}.mat"}
    taken = read_taken(write_people(tmp_path), builtin_atlas("dose"), inputs=inputs)[1][
        "functional"
    ]
    expected = np.arctanh(r[1408:, 1408:][np.triu_indices(160, 1)])
    np.testing.assert_allclose(taken.modality.values.read()[0], expected, atol=1e-5)


def test_a_stack_follows_the_tables_rows_or_a_column(tmp_path):
    r = correlations()
    np.save(tmp_path / "all.npy", r)

    def first(**columns):
        cohort = write_people(tmp_path, connectivity="all.npy", **columns)
        return np.tanh(read_taken(cohort, CUSTOM)[1]["functional"].modality.values.read()[0])

    np.testing.assert_allclose(first(), r[0][UPPER], atol=1e-5)
    np.testing.assert_allclose(first(conn=range(N, 0, -1)), r[-1][UPPER], atol=1e-5)
    unsorted = [f"p{i}" for i in range(99, 99 - N, -1)]
    np.testing.assert_allclose(first(subject_id=unsorted), r[-1][UPPER], atol=1e-5)
    with pytest.raises(StudyError, match="rows or the numbers in its IDs"):
        first(subject_id=range(N, 0, -1))
    with pytest.raises(StudyError, match="another number"):
        first(conn=1)
    np.save(tmp_path / "all.npy", r[1:])
    with pytest.raises(StudyError, match="29 matrices for 30 people"):
        first()


def test_a_declared_matrix_has_the_atlass_regions_only_if_they_fit(tmp_path):
    twelve = Atlas("custom", [f"a{i}" for i in range(12)])
    names = list("ABCDEFGHIJKL")
    assert read(tmp_path, correlations(), "matrix", twelve).modality.uses_atlas
    for matrices in (
        correlations(regions=9),
        [pd.DataFrame(one, names, names) for one in correlations()],
    ):
        taken = read(tmp_path, matrices, "matrix", twelve)
        assert not taken.modality.uses_atlas and not flaws(taken)


def test_flaws_of_tractography(tmp_path):
    counts = np.triu(toy_counts(np.zeros(N), np.random.default_rng(0)))
    counts[0] = 0
    counts[1, 0, 1] = -5
    counts[2, 0, 1] = np.nan
    counts[3, 4] = counts[3, :, 4] = 0  # a region without streamlines is no flaw
    taken = read(tmp_path, counts, "matrix")
    assert isinstance(taken.modality, Streamlines)
    assert flaws(taken) == {0: "empty matrix", 1: "negative counts", 2: "non-finite values"}


def tractography(n=90, factor=1):
    rng = np.random.default_rng(0)
    people = toy_people(n, rng)
    edges = toy_counts(np.zeros(n), rng)[:, *np.triu_indices(20, 1)]
    return Sample(people, {"dti": Streamlines(Rows.of(factor * edges))})


def test_tractography_keeps_the_protocol():
    check_modality(tractography()["dti"])


def test_the_unit_of_the_weights_does_not_matter():
    counts, densities = (
        fit_features(tractography(factor=factor), "dti", HarmonizationParams()).standardised(
            np.arange(90)
        )
        for factor in (1, 1e-4)
    )
    np.testing.assert_allclose(counts, densities, atol=0.02)


@pytest.mark.parametrize("engine", ["sums", "neuroharmonize"])
def test_an_edge_that_a_whole_site_lacks_is_not_blown_up_in_a_newcomer(engine):
    sample = tractography()
    edges = sample["dti"].values.source
    is_of_site = (sample.subjects["site"] == "site0").to_numpy()
    weak = np.flatnonzero((edges > 0).mean(0) > 0.3)[::2]
    edges[np.ix_(is_of_site[:], weak)] = 0
    edges[0, weak] = 3
    params = HarmonizationParams(age_sex=False, engine=engine)
    fitted = fit_features(sample.select(np.arange(1, 90)), "dti", params)
    features = fitted.preprocessor.apply(sample)
    everyone = features.harmonized(np.arange(90))
    assert np.isfinite(everyone).all()
    assert (everyone[0] - everyone[3])[weak].max() <= 2 * np.log1p(3) + 1e-4


def test_graphs_join_only_regions_with_streamlines_between_them():
    sample = tractography()
    sample["dti"].values.source[0, :19] = 0  # the first region has none
    features = fit_features(sample, "dti", HarmonizationParams(), "rows")
    graphs = sample["dti"].graphs(features, 10)
    counts = np.take_along_axis(to_matrices(sample["dti"].values.read()), graphs.neighbours, 2)
    is_itself = graphs.neighbours == np.arange(20)[:, None]
    assert ((counts > 0) | is_itself).all() and is_itself[0, 0].all() and not is_itself.all()
