"""``mdd-kedro compare``."""

import pandas as pd
import pytest
from click.testing import CliRunner

from mdd_kedro.__main__ import commands
from mdd_kedro.testing.toy import toy_sample
from tests.helpers import Study, write_sample


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """``s`` has the measures, and ``noise`` has them in a shuffled order."""
    folder = tmp_path_factory.mktemp("studies")
    params = write_sample(folder, toy_sample(90, functional=0))
    study = Study(
        folder / "data", **params, models="[linear_structural,linear_functional,covariates]"
    )
    study.run()
    table = pd.read_csv(folder / "measures.csv", dtype=str)
    table.assign(id=table["id"].sample(frac=1, random_state=0).tolist()).to_csv(
        folder / "noise.csv", index=False
    )
    study.run(study="noise", structural_tables=folder / "noise.csv")
    study.run(study="seed", seed=1, models="linear_structural")
    study.run(study="fewer", exclude__max_age=60, models="linear_structural")
    return study


def compare(study, *arguments):
    return CliRunner().invoke(commands, ["compare", "--data-dir", study.data_dir, *arguments])


def test_it_finds_the_model_that_a_setting_changed(study, tmp_path):
    result = compare(study, "s", "noise/custom", "--output", tmp_path / "out.csv")
    assert (
        "They differ in linear_structural." in result.output
        and "structural_tables:" in result.output
    )
    table = pd.read_csv(tmp_path / "out.csv").query("metric == 'auc'").set_index("model")
    assert table["first"]["linear_structural"] == pytest.approx(
        study.fold_aucs()["linear_structural"].mean()
    )
    assert table.loc["linear_functional", ["difference", "p_holm"]].tolist() == [0, 1]


def test_a_study_does_not_differ_from_itself(study):
    assert "No difference is shown" in compare(study, "s", "s").output


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("seed", "different test folds"),
        ("fewer", "different people"),
        ("typo", "no finished study typo"),
    ],
)
def test_it_refuses_what_is_not_paired(study, other, message):
    result = compare(study, "s", other)
    assert result.exit_code == 1 and message in result.output
