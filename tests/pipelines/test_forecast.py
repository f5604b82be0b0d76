"""``--dry-run``. How close its times come is measured by ``benchmarks.commands``."""

import re

import pytest

from tests.helpers import Study, write_cohort


@pytest.fixture
def study(tmp_path):
    return Study(
        tmp_path / "data",
        **write_cohort(tmp_path / "cohort", 60),
        models="[concat,linear_functional]",
    )


def counts(output, title):
    """Up to date, and to do."""
    return tuple(map(int, re.search(rf"^{title} +(\d+) +(\d+)", output, re.MULTILINE).groups()))


def test_it_lists_just_what_the_run_then_fits(study):
    output = study.dry_run()
    assert counts(output, "ViT") == counts(output, "Graph networks") == (0, 3)
    assert (
        not (study.data_dir / "08_reporting").exists()
        and not (study.data_dir / "06_models").exists()
    )
    (left,) = re.findall(r"has (\d+) fits to do", output)
    output = study.run()
    assert f"has {left} fits to do" in output
    assert sum(map(int, re.findall(r"(\d+) to do", output.partition("fits to do")[2]))) == int(left)
    assert "Every fit of the cross-validation is up to date" in study.dry_run()
    assert "fits to do" not in study.run()


def test_it_sees_what_a_setting_makes_stale_and_leaves_the_results_alone(study):
    study.run()
    before = {path: path.stat().st_mtime_ns for path in study.data_dir.glob("0[3-8]*/**/*.csv")}
    output = study.dry_run(fusion__epochs=3, covariates="[age,sex]", select__sex="[male,female]")
    assert (counts(output, "ViT"), counts(output, "Graph networks")) == ((3, 0), (0, 3))
    study.dry_run(seed=1)
    assert {
        path: path.stat().st_mtime_ns for path in study.data_dir.glob("0[3-8]*/**/*.csv")
    } == before


def test_it_says_which_fits_it_cannot_time(study):
    assert "leaves out 3 fits of declared models" in study.dry_run(
        models="[linear_functional,rbf_svm]"
    )


def test_it_cannot_be_asked_for_as_a_parameter(study):
    assert "Use --dry-run" in study.fail(dry_run=True)
    assert not study.data_dir.exists()
