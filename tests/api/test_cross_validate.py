import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from benchmarks import designs
from mdd_kedro import StudyError, cross_validate
from mdd_kedro.testing.toy import toy_sample
from tests.helpers import as_arguments

PEOPLE, GIVEN = as_arguments(toy_sample(60))
TABLE = GIVEN["structural"].to_numpy(float)
SERIES = np.array(GIVEN["functional"])
CORRELATIONS = np.array([np.corrcoef(one.T) for one in SERIES])


def run(values, people=PEOPLE, name="x", **options):
    return cross_validate(
        people, {name: values}, **{"models": [f"linear_{name}"], "cv": {"folds": 3}} | options
    )


def probabilities(result):
    return result.predictions.set_index("subject_id")["probability"].sort_index()


def assert_same(first, second, atol=1e-6):
    pd.testing.assert_series_equal(probabilities(first), probabilities(second), atol=atol, rtol=0)


def spoiled(values, place, value=np.nan):
    copy = values.copy()
    copy[place] = value
    return copy


def test_it_needs_no_kedro_and_no_torch_and_writes_nothing(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["kedro", "mlflow"]))
import numpy as np
from mdd_kedro import cross_validate
from mdd_kedro.testing.toy import toy_people
people = toy_people(60, np.random.default_rng(0))
x = np.random.default_rng(1).normal(size=(60, 30))
print(cross_validate(people, {"x": x}, ["linear_x"], inputs={"patient": 1, "control": 0}))
assert "torch" not in sys.modules
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stderr == "" and "linear_x" in done.stdout
    assert not list(tmp_path.iterdir())


def test_the_order_of_rows_and_the_spelling_of_the_table_do_not_matter():
    order = np.random.default_rng(0).permutation(60)
    typed = PEOPLE.replace({"patient": "MDD", "control": "HC", "male": "M", "female": "F"})
    typed = typed.rename(
        columns={"subject_id": "participant_id", "diagnosis": "Group", "age": "AGE"}
    )
    assert_same(run(TABLE[order], typed.iloc[order].set_index("participant_id")), run(TABLE))


@pytest.mark.parametrize(
    "with_ids",
    [
        lambda table: table.assign(subject_id=PEOPLE["subject_id"]),
        lambda table: table.set_axis(PEOPLE["subject_id"]),
        lambda table: table.set_axis(PEOPLE["subject_id"].tolist()),
    ],
)
def test_a_table_with_ids_is_lined_up_by_them(with_ids):
    table = with_ids(pd.DataFrame(TABLE))
    assert_same(run(table.sample(frac=1, random_state=0)), run(TABLE))
    assert list(run(table[1:]).exclusions["subject_id"]) == ["0000"]


def test_the_inputs_are_left_as_they_were():
    people = PEOPLE.copy()
    values = spoiled(CORRELATIONS.astype(np.float32), (0, 1, 2), CORRELATIONS[0, 1, 2])
    before = values.copy()
    run(values, people)
    np.testing.assert_array_equal(values, before)
    pd.testing.assert_frame_equal(people, PEOPLE)


def test_correlation_matrices_give_what_their_series_give():
    assert_same(run(CORRELATIONS, name="functional"), run(SERIES, name="functional"), 1e-4)


def test_one_triangle_or_any_diagonal_will_do():
    strong = [np.corrcoef((one + 2 * one[:, :1] * (np.arange(12) < 4)).T) for one in SERIES]
    z = np.arctanh(strong * (1 - np.eye(12)))
    for other in (np.triu(z), np.tril(z), z + np.diag(np.full(12, np.inf))):
        assert_same(run(other), run(z))


def test_thresholded_correlations_stay_out_of_the_tangent_space():
    signs = np.sign(np.where(np.abs(CORRELATIONS) > 0.05, CORRELATIONS, 0))
    assert probabilities(run(signs)).between(0, 1).all()


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (spoiled(TABLE, 7), "no value in the table"),
        (spoiled(TABLE, 7, 1e300), "no value in the table"),
        (spoiled(TABLE, 7, TABLE[1]), "duplicate of 0001"),
        (
            spoiled(spoiled(CORRELATIONS, (7, 2)), (7, slice(None), 2)),
            r"1 dead regions \(numbers 3\)",
        ),
        (spoiled(CORRELATIONS - np.eye(12), 7, 0), "no connection at all"),
        (spoiled(SERIES, (7, slice(None), 2), 0), "dead regions"),
        ([one[:20] if i == 7 else one for i, one in enumerate(SERIES)], "20 time points"),
    ],
)
def test_a_flawed_person_is_excluded_with_the_reason(values, reason, caplog):
    result = run(values)
    assert list(result.exclusions["subject_id"]) == ["0007"] and len(result.predictions) == 59
    assert re.search(reason, result.exclusions["reason"].item())


def test_a_column_that_hardly_anyone_has_counts_for_nothing():
    few = spoiled(TABLE, (slice(4, None), 0))
    assert run(few).exclusions.empty
    assert_same(run(few), run(TABLE[:, 1:]), 1e-4)


def test_a_few_features_do_not_pass_for_duplicates():
    assert run(TABLE[:, :2]).exclusions.empty and run(TABLE[:, 0]).exclusions.empty


def test_repeated_scans_share_a_fold():
    people, given = as_arguments(designs.cohort("two sessions", 0))
    result = run(given["structural"], people)
    folds = result.predictions.merge(result.subjects[["subject_id", "person"]]).groupby("person")[
        "fold"
    ]
    assert folds.size().max() > 1 and folds.nunique().max() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": TABLE[:50]}, "x has 50 rows, and people has 60"),
        ({"values": "edges.npy"}, "not a str"),
        ({"values": TABLE.reshape(60, 2, 3, 6)}, r"x has shape \(60, 2, 3, 6\)"),
        (
            {"values": pd.DataFrame(TABLE).assign(scanner="GE")},
            "scanner is empty, or the same text",
        ),
        ({"values": pd.DataFrame(TABLE).sample(frac=1, random_state=0)}, "in another order"),
        (
            {"values": pd.DataFrame(TABLE).assign(dx=PEOPLE["diagnosis"] == "patient")},
            "dx of x is the diagnosis",
        ),
        ({"values": pd.DataFrame(TABLE).reset_index(names="Unnamed: 0")}, "only numbers the rows"),
        (
            {
                "values": pd.DataFrame(TABLE, np.arange(61, 1, -1)),
                "people": PEOPLE.assign(subject_id=np.arange(1, 61)),
            },
            "in another order",
        ),
        ({"values": TABLE.reshape(60, 12, 3), "name": "structural"}, "shape of time series"),
        ({"values": TABLE.reshape(60, 6, 6)}, "not symmetric"),
        ({"values": np.full((60, 4), np.nan)}, "x holds no number"),
        ({"people": PEOPLE.drop(columns="age")}, r"no column for age.*inputs={'columns': {'age'"),
        ({"people": PEOPLE.assign(diagnosis=np.arange(60) % 2)}, "inputs={'patient': <code>"),
        ({"people": PEOPLE.assign(diagnosis="patient")}, "60 patients and 0 controls"),
        ({"people": PEOPLE.to_numpy()}, "Give people as a DataFrame"),
        ({"cv": {"fold": 3}}, "Did you mean cv.folds"),
        ({"atlas": "aal"}, "atlas is for the pipelines"),
        ({"models": ["svm"]}, "no model 'svm'"),
        ({"models": ["concat"]}, "this cohort has only x data"),
        ({"name": "functional", "models": ["functional"]}, r"\[people, regions, regions\]"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(StudyError, match=message):
        run(**{"values": TABLE} | options)


def test_the_report_holds_the_verdict_and_no_id_and_keeps_text_as_text(tmp_path):
    people = PEOPLE.assign(subject_id="secret" + PEOPLE["subject_id"], site=PEOPLE["site"] + "<b>")
    mine = {"class": LogisticRegression(), "title": "<i>Mine</i>", "citation": "<script>"}
    modalities = {"functional": CORRELATIONS, "myelin": TABLE}
    result = cross_validate(
        people,
        modalities,
        ["mine", "linear_myelin", "covariates"],
        {"mine": mine},
        simulated=True,
        cv={"folds": 3},
        evaluation={"permutations": 2},
    )
    page = result.report(tmp_path / "new/report.html").read_text()
    assert "&lt;i&gt;Mine&lt;/i&gt; told patients from controls" in page
    assert "SIMULATED" in page and "SIMULATED" in repr(result) and "Permutation test" in page
    assert not re.search("secret|<script>|site0<b>|kedro run", page)
    assert [file.name for file in tmp_path.rglob("*.*")] == ["report.html"]


def test_exported_features_of_a_fold_do_not_depend_on_its_other_test_subjects():
    result = run(TABLE)
    splits = result.splits.query("fold == '1'").set_index("subject_id")["role"]
    first, *others = np.flatnonzero(splits.sort_index() == "test")
    before = result.features(1)["x"]
    after = run(spoiled(TABLE, first, 3 * TABLE[first] + 1)).features(1)["x"]
    pd.testing.assert_frame_equal(before.iloc[others], after.iloc[others], atol=1e-6)
    assert list(before.index.get_level_values("role")) == list(splits.sort_index())
    assert not np.allclose(before.iloc[first], after.iloc[first])


def test_workers_give_the_same_predictions_also_for_a_class_defined_on_the_spot():
    class Local(LogisticRegression):
        pass

    alone, together = (
        run(TABLE, models=["mine"], estimators={"mine": Local()}, workers=n) for n in (1, 2)
    )
    assert_same(alone, together, 0)


def test_an_id_column_with_a_name_of_its_own_is_no_feature():
    people = PEOPLE.drop(columns="subject_id").assign(record=3 * np.arange(60) + 100)
    table = pd.DataFrame(TABLE).assign(record=people["record"])
    options = {"people": people, "inputs": {"columns": {"subject_id": "record"}}}
    assert_same(run(table[::-1], **options), run(TABLE, **options))
