"""Tables of any columns: categories, gaps, and columns that give the diagnosis away."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.samples import read_taken
from mdd_kedro import StudyError, cross_validate
from mdd_kedro.arrays import Rows
from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.cohort.giveaways import require_no_giveaway
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.modalities.preprocessing import fit_features
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.modalities.table import Table
from mdd_kedro.parameters.models import HarmonizationParams
from mdd_kedro.testing import check_modality
from mdd_kedro.testing.toy import toy_people

N = 60
RNG = np.random.default_rng(0)
PEOPLE = toy_people(N, RNG)
LABEL = PEOPLE.pop("label").to_numpy()
PEOPLE["diagnosis"] = np.where(LABEL, "patient", "control")
IQ = RNG.normal(100, 15, N).round()
SMOKING = np.resize(["never", "former", "current", "none"], N)


def read(folder, declared, **columns):
    PEOPLE.assign(**columns).to_csv(folder / "cohort.csv", index=False)
    modalities = {"own": declared}
    return read_taken(folder / "cohort.csv", Atlas("custom", []), modalities=modalities)[1]["own"]


def test_numbers_categories_and_gaps_as_people_type_them(tmp_path):
    typed = {
        "Full IQ": ["-9999", "n/a", "<70", "101,5", *IQ[4:].astype(int)],
        "smoking": ["", " NEVER. ", *SMOKING[2:]],
    }
    taken = read(tmp_path, {"columns": ["full_iq", "Smoking"]}, **typed)
    table = pd.DataFrame(taken.modality.values.read(), columns=taken.modality.feature_names())
    np.testing.assert_array_equal(table["full_iq"], [np.nan] * 3 + [101.5, *IQ[4:]])
    assert list(table)[1:] == [
        f"Smoking={level}" for level in ("current", "former", "never", "none")
    ]
    assert table.iloc[1, 1:].tolist() == [0, 0, 1, 0] and table.iloc[0].isna().all()
    assert [(f.subject_id, f.check) for f in taken.findings] == [
        ("0002", "unreadable value"),
        ("0000", "missing file"),
    ]
    assert taken.modality.filled_share()[:4].tolist() == [1, 0.5, 0.5, 0]
    assert list(taken.modality.regions().values()) == ["full_iq", "Smoking"]


def test_a_file_is_lined_up_by_id_and_its_phenotypes_and_remarks_stay_out(tmp_path):
    remarks = [f"seen on day {i}" for i in range(N)]
    table = PEOPLE.assign(iq=IQ, remarks=remarks).iloc[:0:-1]
    table.to_csv(tmp_path / "own.csv", index=False, sep=";")
    taken = read(tmp_path, {"kind": "table", "path": "own.csv"})
    np.testing.assert_array_equal(taken.modality.values.read()[:, 0], [np.nan, *IQ[1:]])
    assert taken.modality.feature_names() == ["iq"]
    unused = " ".join(f.reason for f in taken.findings if f.check == "unused columns")
    assert "diagnosis" in unused and "remarks" in unused


def test_a_folder_joins_files_of_other_people_and_of_other_measures(tmp_path):
    (tmp_path / "tables").mkdir()
    table = pd.DataFrame({"id": PEOPLE["subject_id"], "IQ": IQ})
    table[:30].to_csv(tmp_path / "tables/a.csv", index=False)
    table[30:].to_csv(tmp_path / "tables/b.csv", index=False)
    table.assign(IQ=IQ[::-1]).to_csv(tmp_path / "tables/later.csv", index=False)
    modality = read(tmp_path, {"kind": "table", "path": "tables"}).modality
    assert modality.feature_names() == ["IQ", "later IQ"]
    np.testing.assert_array_equal(modality.values.read(), np.c_[IQ, IQ[::-1]])


def with_mistakes(label):
    return np.where(np.arange(N) == 7, 1 - label, label)


@pytest.mark.parametrize(
    ("column", "why"),
    [
        (2 - LABEL, "values tell the diagnosis"),
        (with_mistakes(LABEL), "values tell the diagnosis"),
        (np.where(LABEL, np.resize(["F32", "F33"], N), "Z00"), "values tell the diagnosis"),
        (np.where(LABEL, RNG.uniform(17, 30, N), RNG.uniform(0, 7, N)), "hardly overlap"),
        (np.where(LABEL, IQ, np.nan), "hardly anyone but patients"),
        (np.where(LABEL, SMOKING, ""), "hardly anyone but patients"),
    ],
)
def test_the_diagnosis_under_another_name_is_refused(tmp_path, column, why):
    with pytest.raises(
        StudyError, match=f"score of own is the diagnosis under another name.*{why}"
    ):
        read(tmp_path, {"columns": ["iq", "score"]}, iq=IQ, score=column)
    with pytest.raises(StudyError, match=why):
        cross_validate(PEOPLE, {"own": pd.DataFrame({"iq": IQ, "score": column})})


def test_honest_columns_are_not_refused_in_small_cohorts():
    rng = np.random.default_rng(0)
    for people in (12, 20, 40):
        values = np.hstack([rng.normal(size=(people, 3000)), rng.integers(5, size=(people, 40))])
        assert (
            require_no_giveaway(
                values, np.arange(people) % 2.0, list(map(str, range(3040))), Question()
            )
            is None
        )


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"columns": ["iq", "hamd"]}, "has no column hamd"),
        ({"columns": ["subject_id"]}, "only numbers the rows"),
        ({"columns": ["remarks"]}, "60 different texts"),
        ({"columns": ["empty"]}, "is empty"),
        ({"columns": ["income"]}, "separate thousands"),
        ({"kind": "table", "path": "nowhere.csv"}, "does not exist"),
    ],
)
def test_a_bad_table_is_named_for_what_it_is(tmp_path, declared, message):
    columns = {"remarks": [f"a{i}" for i in range(N)], "income": ["1,200", "980"] * 30}
    with pytest.raises(StudyError, match=message):
        read(tmp_path, declared, iq=IQ, empty="", **columns)


def with_gaps(n=600):
    """Sites and ages differ widely, and half of the first site's patients have no first value."""
    rng = np.random.default_rng(1)
    people = toy_people(n, rng)
    usual = 5 * (people["site"] == "site0") + (people["age"] - 40) / 5
    values = (usual.to_numpy()[:, None] + rng.normal(size=(n, 8))).astype(np.float32)
    is_gap = ((people["site"] == "site0") & (people["label"] == 1)).to_numpy() & (
        rng.random(n) < 0.5
    )
    values[is_gap, 0] = np.nan
    return Sample(people, {"own": Table(Rows.of(values))}), is_gap


def test_a_table_with_gaps_keeps_the_protocol():
    check_modality(with_gaps(60)[0]["own"])


def test_a_gap_lies_at_the_mean_and_leaves_no_site_or_age_in_the_others():
    sample, is_gap = with_gaps()
    first = fit_features(sample, "own", HarmonizationParams()).standardised(np.arange(600))[:, 0]
    np.testing.assert_allclose(first[is_gap], 0, atol=1e-6)
    measured = sample.subjects.assign(value=first)[~is_gap]
    assert measured.groupby("site")["value"].mean().abs().max() < 0.1
    assert abs(measured["value"].corr(measured["age"])) < 0.1
    assert measured["value"].std() == pytest.approx(1, abs=0.01)


def test_an_exception_to_a_column_that_follows_sex_is_not_magnified():
    people = toy_people(80, np.random.default_rng(0))
    values = np.column_stack([people["sex"] == "male", np.arange(80) % 7]).astype(np.float32)
    fitted = fit_features(
        Sample(people, {"own": Table(Rows.of(values))}), "own", HarmonizationParams()
    )
    values[:, 0] = 1 - values[:, 0]
    exceptions = fitted.preprocessor.apply(Sample(people, {"own": Table(Rows.of(values))}))
    assert np.abs(exceptions.standardised(np.arange(80))).max() < 12


def test_which_values_are_missing_is_no_evidence_even_for_trees():
    rng = np.random.default_rng(0)
    people = toy_people(240, rng)
    label = people.pop("label").to_numpy()
    values = rng.normal(size=(240, 6))
    values[rng.random((240, 6)) < np.where(label, 0.5, 0.05)[:, None]] = np.nan
    people["diagnosis"] = np.where(label, "patient", "control")
    models = ["ensemble", "linear_own", "gradient_boosting", "rbf_svm"]
    result = cross_validate(people, {"own": values}, models, cv={"folds": 3}, workers=1)
    assert "evidence" not in set(result.verdicts["verdict"])


def test_a_category_in_a_dataframe_is_found():
    kind = np.where(np.random.default_rng(0).random(N) < 0.85, LABEL, 1 - LABEL)
    table = pd.DataFrame({"iq": IQ, "sleep": pd.Categorical(np.where(kind, "poor", "good"))})
    result = cross_validate(PEOPLE, {"own": table}, ["linear_own"], cv={"folds": 3})
    assert result.verdicts["verdict"].item() == "evidence"


def test_a_persons_row_serves_all_their_sessions(tmp_path):
    ids = [f"sub-{i // 2:02d}_ses-{i % 2}" for i in range(N)]
    pd.DataFrame({"id": [f"sub-{i:02d}" for i in range(30)], "iq": IQ[:30]}).to_csv(
        tmp_path / "own.csv", index=False
    )
    taken = read(tmp_path, {"kind": "table", "path": "own.csv"}, subject_id=ids)
    np.testing.assert_array_equal(taken.modality.values.read()[:, 0], np.repeat(IQ[:30], 2))
