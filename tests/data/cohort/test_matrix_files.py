"""One matrix, as tools and people save it."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from mdd_kedro.data.cohort.matrix_files import read_matrices
from mdd_kedro.data.scans.matrix_values import connections_of
from mdd_kedro.errors import FlawedScan

R = np.corrcoef(np.random.default_rng(0).normal(size=(7, 30))).round(6)
EDGES = R[np.triu_indices(7, 1)]
NAMES = [f"Area_{letter}" for letter in "ABCDEFG"]
NAMED = pd.DataFrame(R, NAMES, NAMES)
LABELS = [2001, 2002, 2101, 2102, 2111, 2112, 2201]


def with_diagonal(value):
    return np.where(np.eye(7, dtype=bool), value, R)


def rows(matrix, separator=",", form="{:.6f}"):
    return "\n".join(separator.join(map(form.format, row)) for row in matrix) + "\n"


def triangle(first, last, separator=" "):
    return rows([R[i, first(i) : last(i)] for i in range(7)], separator)


TEXTS = {
    "commas": rows(R),
    "MATLAB's -ascii": rows(with_diagonal(np.inf), "", "{:16.7e}").replace("inf", "Inf"),
    "DPABI's tabs": rows(R, "\t", "{:24.16e}").replace("\n", "\t\r\n"),
    "zeros on the diagonal": rows(with_diagonal(0), " "),
    "NaN on the diagonal": rows(with_diagonal(np.nan), "\t"),
    "blanks on the diagonal": pd.DataFrame(with_diagonal(np.nan)).to_csv(header=False, index=False),
    "slight asymmetry": rows(R + 1e-7 * np.tri(7, k=-1), form="{:.9f}"),
    "MRtrix's comment": "# command_history: tck2connectome a.tck b.mif c.csv\n" + rows(np.triu(R)),
    "lower triangle": rows(np.tril(R, -1)),
    "upper triangle of NaN": rows(np.where(np.tri(7), R, np.nan)),
    "blank lower triangle": pd.DataFrame(np.where(np.tri(7), np.nan, R)).to_csv(
        header=False, index=False
    ),
    "short rows": triangle(lambda i: 0, lambda i: i + 1),
    "short rows without a diagonal": triangle(lambda i: 0, lambda i: i, ","),
    "shrinking rows": triangle(lambda i: i, lambda i: 7, "\t"),
    "decimal commas": rows(R, ";").replace(".", ","),
    "a title and empty rows": "Subject 12\n\n" + rows(R, " ") + "\n\n",
    "pandas' numbers": pd.DataFrame(R).to_csv(),
    "numbers above": pd.DataFrame(R).to_csv(index=False),
    "numbers at the side": pd.DataFrame(R).to_csv(header=False),
    "R's write.table": pd.DataFrame(R, range(1, 8), [f"V{i}" for i in range(1, 8)]).to_csv(
        sep=" ", index_label=False, quoting=2
    ),
    "label numbers": pd.DataFrame(R, LABELS, LABELS).to_csv(index_label="Node"),
}
WITH_NAMES = {
    "XCP-D": NAMED.to_csv(sep="\t", index_label="Node"),
    "pandas": NAMED.to_csv(),
    "names above": NAMED.to_csv(index=False),
    "names at the side": NAMED.to_csv(header=False),
    "aligned": NAMED.to_string(),
    "columns in another order": NAMED.iloc[:, ::-1].to_csv(),
    "a named triangle": NAMED.where(np.tri(7, dtype=bool)).to_csv(),
    "a title": "Correlations,,,,,,,\n" + NAMED.to_csv(quoting=1),
}


def edges_of(file, place=0):
    return connections_of(file.values[place]).edges


@pytest.mark.parametrize("form", TEXTS | WITH_NAMES)
def test_every_text_gives_the_same_edges(tmp_path, form):
    (tmp_path / "m.csv").write_text((TEXTS | WITH_NAMES)[form])
    file = read_matrices(tmp_path / "m.csv")
    np.testing.assert_allclose(edges_of(file), EDGES, atol=1e-5)
    assert (file.names == tuple(NAMES)) == (form in WITH_NAMES)


@pytest.mark.parametrize("options", [{"header": False, "index": False}, {"na_rep": "n/a"}, {}])
def test_a_region_without_data_keeps_its_place(tmp_path, options):
    table = NAMED.copy()
    table.iloc[3] = table.iloc[:, 3] = np.nan
    table.to_csv(tmp_path / "m.csv", **options)
    np.testing.assert_allclose(read_matrices(tmp_path / "m.csv").values[0], table)


def test_whole_numbers_are_not_taken_for_labels(tmp_path):
    counts = np.triu(np.arange(49).reshape(7, 7))
    (tmp_path / "m.csv").write_text(rows(counts, form="{}"))
    np.testing.assert_array_equal(read_matrices(tmp_path / "m.csv").values[0], counts)


def test_binary_formats(tmp_path):
    np.save(tmp_path / "m.npy", R)
    savemat(tmp_path / "m.mat", {"fc": R, "TR": 2.0})
    savemat(tmp_path / "sparse.mat", {"fc": sparse.csc_array(np.triu(R))})
    with h5py.File(tmp_path / "new.mat", "w") as file:
        file["fc"] = R
    for name in ("m.npy", "m.mat", "sparse.mat", "new.mat"):
        np.testing.assert_allclose(edges_of(read_matrices(tmp_path / name)), EDGES, atol=1e-6)


def test_conn_stacks_subjects_last_and_has_more_targets_than_sources(tmp_path):
    targets = ["Grey Matter", *NAMES[::-1]]
    z = np.stack([np.c_[np.ones(7), k * with_diagonal(np.nan)[:, ::-1]] for k in (1, 2, 3)], 2)
    cells = {"names": np.array(NAMES, object), "names2": np.array(targets, object)}
    savemat(tmp_path / "resultsROI_Condition001.mat", {"Z": z} | cells)
    file = read_matrices(tmp_path / "resultsROI_Condition001.mat")
    np.testing.assert_allclose(edges_of(file, 2), 3 * EDGES, atol=1e-6)
    assert (file.names, file.scale) == (tuple(NAMES), "z")


def test_of_qsirecons_matrices_the_weighted_counts_are_taken(tmp_path):
    measures = [
        "radius2_count",
        "radius2_meanlength",
        "sift_invnodevol_radius2_count",
        "sift_radius2_count",
    ]
    variables = {
        f"atlas_{atlas}_{measure}_connectivity": (i + 1) * np.abs(R)
        for atlas in ("AAL116", "Gordon")
        for i, measure in enumerate(measures)
    }
    savemat(tmp_path / "c.mat", variables | {"atlas_AAL116_region_labels": NAMES})
    with pytest.raises(FlawedScan, match=r"AAL116.*Gordon.*variable"):
        read_matrices(tmp_path / "c.mat")
    for wanted, factor in (("aal116", 4), ("AAL116_radius2_meanlength", 2)):
        file = read_matrices(tmp_path / "c.mat", wanted)
        np.testing.assert_allclose(edges_of(file), factor * np.abs(EDGES), atol=1e-5)
        assert file.names == tuple(NAMES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rows(R)[:-30], "cut-off file"),
        (rows(R[:5]), "cut off, or a time series"),
        (rows(R).replace("1.000000", "one", 1), "could not convert string 'one'"),
        ("Nothing to see\n", "no rows of numbers"),
        ("0;1.461;250\n0;0;12\n0;0;0\n", "separate thousands"),
        ("", "no rows of numbers"),
        (rows(np.random.default_rng(0).normal(size=(7, 7))), "not symmetric"),
        (rows(np.eye(7)), "no connection at all"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_named_for_what_it_is(tmp_path, text, message):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(FlawedScan, match=message):
        edges_of(read_matrices(tmp_path / "m.csv"))


def test_probabilistic_tracking_differs_by_direction_and_is_averaged():
    rng = np.random.default_rng(0)
    mean = np.exp(12 * np.abs(with_diagonal(0)))
    counts = rng.poisson(mean)
    own = connections_of(counts)
    np.testing.assert_allclose(own.edges, (counts + counts.T)[np.triu_indices(7, 1)] / 2)
    assert [note.check for note in own.notes] == ["directions averaged"]
