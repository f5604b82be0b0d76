"""What a study, its bundle and its methods paragraph make of how the scans were read."""

import numpy as np
import pandas as pd
import pytest

from mdd_kedro.bundle import Bundle
from tests.helpers import Study, write_cohort


def without_region(folder, rows, region=5):
    for row in rows:
        series = np.load(path := folder / f"series/{row:04d}.npy")
        series[:, region] = np.nan
        np.save(path, series)


def methods(study):
    return study.page().split('<h2 id="methods">')[1].split("<h2")[0]


def test_a_dropped_region_is_gone_from_explanations_and_from_the_bundle(tmp_path):
    files = write_cohort(tmp_path, 60)
    without_region(tmp_path, range(55))
    study = Study(tmp_path / "data", **files, models="[cross_attention,ensemble]")
    study.run("explain")
    assert study.table("exclusions").empty and "were dropped for everyone" in methods(study)
    regions = study.table("region_importance").query("modality == 'functional'")
    assert set(regions["node"]) == set(range(1, 13)) - {6} and "Region_6" not in set(
        regions["region"]
    )
    study.run("final_model")
    bundle = Bundle.load(tmp_path / "data/06_models/s/custom/bundle")
    before = bundle.predict(files["cohort"], files["structural_tables"])
    without_region(tmp_path, range(55, 60))
    after = bundle.predict(files["cohort"], files["structural_tables"])
    pd.testing.assert_frame_equal(after.predictions, before.predictions)
    assert len(bundle.explain(after, "0001")) == 23


def test_test_subjects_never_decide_whether_a_region_is_dropped(tmp_path):
    files = write_cohort(tmp_path, 60, fold=np.arange(60) // 20)
    without_region(tmp_path, range(31))
    study = Study(tmp_path / "data", **files, models="linear_functional")
    assert "test subjects would decide" in study.fail()
    study.run(exclude__max_region_gaps=0.25)
    assert len(study.table("predictions")) == 60


def test_a_study_of_tables_names_no_atlas(tmp_path):
    files = write_cohort(tmp_path, timeseries="", site="here") | {"atlas": "dose"}
    study = Study(tmp_path / "data", **files, models="linear_structural")
    output = study.run("final_model")
    assert "atlas dose" not in output and "Dosenbach" not in study.page()
    assert "atlas" not in (tmp_path / "data/06_models/s/dose/bundle/model_card.md").read_text()
    assert not any(word in methods(study) for word in ("ComBat", "and site", "Holm", "Network"))


@pytest.mark.parametrize("scheme", ["stratified", "leave_site_out"])
def test_the_methods_name_only_what_was_done(simulated, study, scheme):
    study.run(None, cohort=simulated, models="linear_structural", cv__scheme=scheme)
    text = methods(study)
    assert "Modulated grey-matter maps" in text and "ridge" in text
    assert not any(word in text for word in ("patch", "Connectivity", "transformer"))
    assert ("got no site correction" in text) == (scheme == "leave_site_out")
