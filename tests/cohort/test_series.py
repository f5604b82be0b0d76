import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from mdd_kedro.cohort.series import read_series
from mdd_kedro.errors import FlawedScan

VALUES = np.random.default_rng(0).normal(size=(30, 5)).round(4)
NAMED = pd.DataFrame(VALUES, columns=["left a", "b", "c", "d", "e"])


def write_v73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["ROISignals"] = VALUES.T


WRITERS = {
    "plain.npy": lambda path: np.save(path, VALUES),
    "v5.mat": lambda path: savemat(path, {"signals": VALUES, "tr": 2.0}),
    "v73.mat": write_v73,
    "spaces.txt": lambda path: np.savetxt(path, VALUES, "%14.7e"),
    "afni.1D": lambda path: np.savetxt(
        path, VALUES, delimiter="\t", header="#1\t#2\t#3\t#4\t#5", comments=""
    ),
    "named.tsv": lambda path: NAMED.to_csv(path, sep="\t", index=False),
    "numbered.csv": lambda path: pd.DataFrame(VALUES).to_csv(path, index=False),
    "indexed.csv": lambda path: pd.DataFrame(VALUES).to_csv(path),
    "indexed and named.tsv": lambda path: NAMED.to_csv(path, sep="\t"),
    "european.csv": lambda path: NAMED.to_csv(
        path, sep=";", decimal=",", index=False, encoding="utf-8-sig"
    ),
    "titled.csv": lambda path: path.write_text(
        "Rest, run 1\n\n" + NAMED.to_csv(index=False).replace("\n", ",\r\n")
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_values(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_allclose(read_series(tmp_path / name).values, VALUES)


@pytest.mark.parametrize("name", ["plain.npy", "v5.mat", "v73.mat", "spaces.txt", "named.tsv"])
@pytest.mark.parametrize("keep", [0, -20])
def test_a_cut_off_file_is_flawed(tmp_path, name, keep):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: keep * (5 if name == "v5.mat" else 1)])
    with pytest.raises(FlawedScan):
        read_series(path)


def test_a_header_that_claims_too_much_is_refused(tmp_path):
    with h5py.File(tmp_path / "huge.mat", "w") as file:
        file.create_dataset("ROISignals", (10**6, 10**6), "f8")
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        )
    for name in ("huge.mat", "huge.npy"):
        with pytest.raises(FlawedScan, match="the limit is"):
            read_series(tmp_path / name)


def test_real_files(real_data):
    (giga,) = real_data.glob("formats/*_timeseries.tsv")
    np.testing.assert_allclose(read_series(giga).values, pd.read_csv(giga, sep="\t"))
    text = read_series(real_data / "abide/as_downloaded/rois_cc200/NYU_0051030_rois_cc200.1D")
    np.testing.assert_allclose(
        text.values, np.load(real_data / "abide/cc200/NYU_0051030.npy"), rtol=1e-3, atol=1e-3
    )
    assert text.header == tuple(map(str, range(1, 201)))


def test_a_bad_cell_in_the_first_row_does_not_make_it_a_header(tmp_path):
    (tmp_path / "series.csv").write_text("#DIV/0!,2.5,3.5\n1.5,2,3\n4.5,5,6\n")
    with pytest.raises(FlawedScan, match="DIV"):
        read_series(tmp_path / "series.csv")
