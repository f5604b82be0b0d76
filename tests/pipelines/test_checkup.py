import shutil

import numpy as np
import pandas as pd
from scipy.io import loadmat, savemat

from tests.helpers import Study, write_cohort


def test_every_flaw_is_reported_at_once_and_raw_data_is_untouched(tmp_path):
    folder = tmp_path / "cohort"
    site = ["tiny"] * 3 + ["a", "b"] * 26 + ["a"] * 5
    study = Study(
        tmp_path / "data",
        **write_cohort(folder, 60, regions=30, site=site, mean_fd=[0.1] * 59 + [0.9]),
    )
    paths = sorted(folder.glob("series/*.npy"))
    series = [np.load(path) for path in paths]
    series[11][:, 3] = 0
    series[12][5, 5] = np.nan
    replaced = {
        11: series[11],
        12: series[12],
        13: series[13][:20],
        14: series[14][:, :9],
        18: 3 * series[6],
        21: series[7],
    }
    for row, values in replaced.items():
        np.save(paths[row], values)
    paths[15].unlink()
    paths[16].write_bytes(paths[16].read_bytes()[:500])
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    study.run("preprocessing")
    kept = study.table("checkup").query("action == 'kept without'")["subject_id"]
    assert sorted(set(kept)) == [f"00{i}" for i in range(11, 17)]
    assert not set(kept) & set(study.table("exclusions")["subject_id"])
    assert "ViT" not in study.run("preprocessing", exclude__incomplete=True)
    reasons = study.table("exclusions").set_index("subject_id")["reason"]
    expected = dict.fromkeys(["0000", "0001", "0002"], "site tiny has 3") | {
        "0007": "duplicate of 0021 .* opposite diagnosis",
        "0011": r"0011.npy: has 1 dead regions \(numbers 4\)",
        "0012": "NaN",
        "0013": "20 time points",
        "0014": "has 9 regions",
        "0015": "does not exist",
        "0016": "cut off",
        "0018": "duplicate of 0006",
        "0021": "duplicate of 0007 .* opposite diagnosis",
    }
    assert list(reasons.index) == list(expected)
    for subject, pattern in expected.items():
        assert reasons.str.contains(pattern)[subject], reasons[subject]
    assert study.table("checkup").query("check == 'high motion'")["subject_id"].tolist() == ["0059"]
    assert before == {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_wrong_setting_stops_the_run(tmp_path):
    study = Study(tmp_path / "data", **write_cohort(tmp_path / "cohort"))
    message = study.fail(atlas="aal")
    assert (
        "36 of 36 subjects are flawed" in message
        and "has 12 regions, but atlas=aal has 116" in message
    )


def test_rest_meta_mdd_takes_each_atlass_columns_and_140_points(simulated, study, tmp_path):
    cohort = shutil.copytree(simulated, tmp_path / "cohort", ignore=shutil.ignore_patterns("*VBM*"))
    short, dead, late, *_ = sorted(cohort.rglob("*.mat"))
    for path, change in {short: np.s_[139:], dead: np.s_[:, 228], late: np.s_[140:]}.items():
        signals = loadmat(path)["ROISignals"]
        signals[change] = np.nan if path == late else 0
        savemat(path, {"ROISignals": signals[:139] if path == short else signals})
    for atlas, flawed in {"ho": [short], "ck": [short, dead]}.items():
        study.run("preprocessing", cohort=cohort, atlas=atlas)  # time series alone need no volume
        assert list(study.table("exclusions", atlas)["subject_id"]) == [
            path.stem[11:] for path in flawed
        ]


def test_the_flaws_in_abide_as_downloaded_are_named(real_data, study):
    for atlas in ("aal", "ck"):  # a handful of subjects cannot make a study, but they are checked
        study.fail("preprocessing", cohort=real_data / "abide/as_downloaded", atlas=atlas)
    aal, ck = (
        study.table("checkup", a).groupby("check")["subject_id"].agg(set) for a in ("aal", "ck")
    )
    pair = {"UM_1_0050279", "UM_1_0050286"}
    assert aal["duplicate scan"] == ck["duplicate scan"] == aal["dead regions"] == pair
    assert aal["cut-off file"] == {"Pitt_0050015", "Pitt_0050060"}
    reasons = pd.Series(study.table("exclusions", "ck").set_index("subject_id")["reason"])
    assert "118 dead regions" in reasons["Caltech_0051478"]


def test_a_file_with_its_regions_in_another_order_is_not_used(tmp_path):
    study = Study(
        tmp_path / "data", **write_cohort(tmp_path), inputs__timeseries="series/{subject_id}.tsv"
    )
    for path in tmp_path.glob("series/*.npy"):
        table = pd.DataFrame(np.load(path)).add_prefix("region")
        table.iloc[:, :: -1 if path.stem == "0003" else 1].to_csv(
            path.with_suffix(".tsv"), sep="\t", index=False
        )
    study.run("preprocessing")
    assert study.table("checkup").query("action == 'kept without'")[
        ["subject_id", "check"]
    ].to_numpy().tolist() == [["0003", "wrong region order"]]
