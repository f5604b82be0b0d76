import numpy as np
import pandas as pd
import pytest
import torch

from mdd_kedro.bundle import Bundle
from mdd_kedro.engine.scheduler import Scheduler
from mdd_kedro.errors import StudyError
from mdd_kedro.testing import check_model
from tests.helpers import SMALL, Study, changed, write_cohort

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    "name",
    [
        "cross_attention",
        "concat",
        "structural",
        "functional",
        "ensemble",
        "gcn",
        "bnt",
        "brainnetcnn",
    ],
)
def test_a_network_keeps_the_protocol(name):
    check_model(name, device="cuda", **SMALL.model_dump(include={"vit", "fusion", "ensemble"}))


@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("name", ["concat", "ensemble"])
def test_so_it_does_in_another_task(name, task):
    check_model(name, task=task, device="cuda", **SMALL.model_dump(include={"vit", "ensemble"}))


def test_predictions_are_the_same_however_the_folds_are_spread(tmp_path):
    settings = write_cohort(tmp_path, 60) | {"device": "cuda"}
    tables = []
    for workers in (1, "null", 2):
        study = Study(tmp_path / f"with_{workers}", **settings, workers=workers)
        assert f"Networks run on {torch.cuda.get_device_name()}" in study.run()
        tables.append(study.table("predictions"))
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0], check_exact=True)


@pytest.mark.parametrize(
    ("pipeline", "table"), [("explain", "region_importance"), ("audit", "audit")]
)
def test_the_other_pipelines_run(tmp_path, pipeline, table):
    study = Study(tmp_path / "data", **write_cohort(tmp_path, 60), device="cuda", audit__folds=2)
    study.run(pipeline)
    assert len(study.table(table))


def test_a_bundle_from_a_gpu_scores_alike_on_a_cpu(tmp_path):
    settings = write_cohort(tmp_path, 60)
    Study(tmp_path / "data", **settings, device="cuda").run("final_model")
    write_cohort(tmp_path / "new", 24, seed=1)
    files = (tmp_path / "new/cohort.csv", tmp_path / "new/measures.csv")
    folder = tmp_path / "data/06_models/s/custom/bundle"
    on_gpu, on_cpu = (
        Bundle.load(folder, device=device).predict(*files).probabilities["probability"]
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-4)


def test_a_full_gpu_gets_a_short_message():
    too_much = 2 * torch.cuda.mem_get_info()[1]
    call = lambda: torch.empty(too_much, dtype=torch.uint8, device="cuda")  # noqa: E731
    with pytest.raises(StudyError, match="The GPU ran out of memory"):
        Scheduler(changed(device="cuda")).run([call], "Too much", with_torch=True)
