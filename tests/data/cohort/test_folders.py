import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import loadmat, savemat

from mdd_kedro.data.cohort.choices import apply_choices
from mdd_kedro.data.cohort.discover import read_cohort
from mdd_kedro.data.cohort.regional_tables import read_measures
from mdd_kedro.data.cohort.request import Request
from mdd_kedro.data.cohort.simulate import simulate
from mdd_kedro.data.scans.extraction import table_layout
from mdd_kedro.errors import StudyError
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.reading import ExclusionParams, InputParams, SimulationParams


def read(path, atlas="dose", **inputs):
    return read_cohort(Request(path, (atlas,), InputParams(**inputs)))


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.fixture
def download(tmp_path):
    """The release's quirks: a VBM level, DPABI's file names, and a workbook that lies apart."""
    ids = ["S1-1-0001", "S1-1-0002", "S20-2-0001", "S20-2-0002", "S4-1-0001"]
    root = tmp_path / "REST"
    touch(
        root / "REST-meta-MDD-Phase1-Sharing/Results/ROISignals_FunImgARCWF",
        *(f"ROISignals_{i}.mat" for i in ids),
    )
    touch(
        root / "REST-meta-MDD-VBM-Phase1-Sharing/VBM/mwc1", *(f"{i}_mwc1co2012.nii.gz" for i in ids)
    )
    workbook = openpyxl.Workbook()
    sheets = {
        "MDD": [
            ["ID", "Sex", "Age", "If first episode?", "On medication?"],
            [ids[0], 1, "34", 1, -9999],
            [ids[1], 0, 50, "[]", -1],
        ],
        "Controls": [["ID", "Sex", "Age"], [ids[2], "2", 41], [ids[3], 2, 0]],
    }
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(tmp_path / "REST-meta-MDD-PhenotypicData_WithHAMDSubItem_V4.xlsx")
    return root


def test_rest_meta_mdd_as_delivered(download):
    cohort = read(download)
    subjects = cohort.subjects.set_index("subject_id")
    assert subjects.loc["S1-1-0001", ["label", "age", "sex", "site", "episode"]].tolist() == [
        1,
        34,
        "male",
        "S1",
        "first",
    ]
    assert subjects.loc["S20-2-0001", ["label", "age", "sex", "site"]].tolist() == [
        0,
        41,
        "female",
        "S20",
    ]
    assert subjects["gm"]["S20-2-0001"].endswith("S20-2-0001_mwc1co2012.nii.gz")
    assert {(f.subject_id, f.reason) for f in cohort.findings if f.subject_id} == {
        ("S1-1-0002", "no usable sex ('0')"),
        ("S20-2-0002", "no usable age ('0')"),
        ("S4-1-0001", "has scans but is not in the workbook"),
    }
    assert (cohort.time_points, cohort.simulated) == (140, False)


def test_rest_meta_mdd_says_what_is_missing(download):
    with pytest.raises(StudyError, match=r"inputs\.global_signal_regression"):
        read(download, global_signal_regression=True)
    next(download.parent.glob("*.xlsx")).unlink()
    with pytest.raises(StudyError, match=r"inputs\.phenotypes"):
        read(download)


def test_the_consortiums_subject_list(download, tmp_path):
    savemat(tmp_path / "list.mat", {"SubID": np.array([["S1-1-0001"], ["S20-2-0001"]], object)})
    cohort = read(download)
    apply_choices(cohort, Parameters(exclude=ExclusionParams(keep=str(tmp_path / "list.mat"))))
    assert list(cohort.subjects["subject_id"][cohort.wanted]) == ["S1-1-0001", "S20-2-0001"]


def test_the_simulation_is_seeded_and_marked(simulated, tmp_path):
    simulate(
        tmp_path, SimulationParams(subjects=36, sites=3, structural_effect=2, functional_effect=2)
    )
    first = read(simulated)
    again = read(tmp_path)
    assert first.simulated and first.subjects["site"].str.startswith("simulated").all()
    pd.testing.assert_series_equal(first.subjects["age"], again.subjects["age"])
    np.testing.assert_array_equal(
        *(loadmat(c.subjects["timeseries_dose"][5])["ROISignals"] for c in (first, again))
    )


@pytest.mark.parametrize("column", ["gm", "timeseries_dose", None])
def test_a_table_of_simulated_scans_is_marked_too(simulated, tmp_path, column):
    table = read(simulated).subjects.assign(diagnosis="patient")
    scans = {column: table[column]} if column else {"gm": "real.nii"}
    table = table[["subject_id", "diagnosis", "age", "sex"]].assign(**scans)
    table.to_csv(tmp_path / "mine.csv", index=False)
    assert read(tmp_path / "mine.csv").simulated == bool(column)


@pytest.fixture
def derivatives(tmp_path):
    (tmp_path / "participants.tsv").write_text(
        "participant_id\tage\tsex\tgroup\nsub-01\t30\tF\tMDD\n02\t40\tM\tHC\nsub-03\t50\tM\tHC\n"
    )
    touch(tmp_path / "derivatives/tool", "dataset_description.json")
    return tmp_path / "derivatives/tool"


def test_fmriprep(derivatives):
    space = "space-MNI152NLin2009cAsym"
    for s in ("sub-01", "sub-02"):
        touch(
            derivatives / s,
            f"anat/{s}_{space}_label-GM_probseg.nii.gz",
            f"anat/{s}_label-GM_probseg.nii.gz",
        )
        for run in (f"{s}_task-rest_run-1", f"{s}_task-rest_run-2", f"{s}_task-nback"):
            touch(derivatives / s, f"func/{run}_{space}_desc-preproc_bold.nii.gz")
            (derivatives / s / f"func/{run}_desc-confounds_timeseries.tsv").write_text(
                "csf\tframewise_displacement\n1\tn/a\n1\t0.1\n1\t0.3\n"
            )
    cohort = read(derivatives)
    second = cohort.subjects.iloc[1]
    assert space in second["gm"] and second["mean_fd"] == pytest.approx(0.2)
    assert all(
        "sub-02_task-rest_run-1" in second[column] for column in ("timeseries_dose", "confounds")
    )
    assert list(cohort.wanted) == [True, True, False]
    assert "run-2" in read(derivatives, match="run-2").subjects["timeseries_dose"][0]
    touch(derivatives, "sub-01/anat/sub-01_space-MNI152NLin6Asym_label-GM_probseg.nii.gz")
    with pytest.raises(StudyError, match=r"inputs\.match=space-"):
        read(derivatives)


def test_xcp_d(derivatives):
    for s in ("sub-01", "sub-02"):
        touch(
            derivatives / s / "func",
            *(
                f"{s}_task-rest_space-fsLR_seg-{a}_stat-mean_timeseries.tsv"
                for a in ("Gordon", "4S156Parcels")
            ),
        )
    cohort = read(derivatives, "gordon")
    assert (
        "seg-Gordon" in cohort.subjects["timeseries_gordon"][0]
        and "confounds" not in cohort.subjects
    )
    with pytest.raises(StudyError, match="Choose from 4s156parcels, gordon"):
        read(derivatives)


def test_abide_as_nilearn_saves_it(real_data, tmp_path):
    source = real_data / "abide/as_downloaded"
    root = tmp_path / "ABIDE_pcp"
    touch(root / "cpac/filt_noglobal", "NYU_0051030_rois_cc200.1D", "Pitt_0050003_rois_cc200.1D")
    shutil.copy(source / "Phenotypic_V1_0b_preprocessed1.csv", root)
    for place in (tmp_path, root, root / "cpac/filt_noglobal"):
        cohort = read(place, "ck")
        pitt = cohort.subjects[cohort.wanted].iloc[1]
        assert cohort.wanted.sum() == 2 and pitt[["label", "age", "sex", "site"]].tolist() == [
            1,
            24.45,
            "male",
            "PITT",
        ]
    touch(root / "cpac/filt_global", "NYU_0051030_rois_cc200.1D")
    with pytest.raises(StudyError, match="several versions"):
        read(root, "ck")


def test_freesurfer_tables(real_data):
    table = read_measures(
        [str(real_data / "abide/freesurfer")], pd.Series(["Caltech_0051457", "nobody"])
    )
    values = dict(
        zip(zip(table.regions, table.measures, strict=True), table.values[0], strict=True)
    )
    assert values["lh_bankssts", "area"] == 1237 and values["Left-Hippocampus", "volume"] == 4114
    assert sum(region[:3] in ("lh_", "rh_") for region in set(table.regions)) == 68
    assert {(f.subject_id, f.check) for f in table.findings if f.subject_id} == {
        ("nobody", "missing file")
    }


def test_measures_beside_phenotypes_and_thousands_separators(tmp_path):
    path = tmp_path / "measures.csv"
    ids = pd.Series(["01", "02"])
    path.write_text("Insula Area;label;ID;Cuneus Area;note\n2210,5;1;02;980;ok\n1980;0;01;1011;\n")
    table = read_measures([str(path)], ids)
    assert table.regions == ["Cuneus", "Insula"] and table.values.tolist() == [
        [1011, 1980],
        [980, 2210.5],
    ]
    path.write_text('id,a_area,b_area\n01,"2,210",980\n02,"1,980","1,011"\n')
    with pytest.raises(StudyError, match="separate thousands"):
        read_measures([str(path)], ids)
    path.write_text("id;a_area;b_area\n01;2 210,5;980\n02;1\u202f980;1\xa0011\n", "utf-8")
    assert read_measures([str(path)], ids).values.tolist() == [[2210.5, 980], [1980, 1011]]
    for first, second in (("2,210", "980"), ("2.210", "980"), ("2,91", "2.210")):
        path.write_text(f"id;a_area;b_area\n01;{first};{second}\n02;{second};{first}\n")
        with pytest.raises(StudyError, match=f"separate thousands.*'{first}' and '{second}'"):
            read_measures([str(path)], ids)
    path.write_text("id,a_thickness,b_area\n01,2.250,980\n02,2.125,870\n")
    assert read_measures([str(path)], ids).values.tolist() == [[2.25, 980], [2.125, 870]]


def test_the_spelling_of_measures_changes_neither_regions_nor_their_order(tmp_path):
    def measures(*headers):
        (tmp_path / "m.csv").write_text(f"id,{','.join(headers)}\n01,1,2,3,4\n")
        table = read_measures([str(tmp_path / "m.csv")], pd.Series(["01"]))
        return table.values.tolist(), table_layout(table).offsets.tolist()

    clean = measures("Right-Pallidum_volume", "lh_insula_area", "lh_insula_volume", "CSF_volume")
    typed = measures("RIGHT PALLIDUM VOLUME", "lh insula area", "LH_Insula_Volume", "csf_volume")
    assert clean == typed == ([[4, 2, 3, 1]], [0, 1, 3, 4])
