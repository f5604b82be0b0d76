import os
from pathlib import Path

import pytest
from hypothesis import settings

from mdd_kedro.data.cohort.simulate import simulate
from mdd_kedro.parameters.reading import SimulationParams
from tests.helpers import Study

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MDD_KEDRO_TEST_DATA"):
        pytest.skip("needs public data: set MDD_KEDRO_TEST_DATA to its folder")
    return Path(os.environ["MDD_KEDRO_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A small REST-meta-MDD download. Tests that change it work on a copy."""
    folder = tmp_path_factory.mktemp("download") / "REST-meta-MDD"
    simulate(
        folder, SimulationParams(subjects=36, sites=3, structural_effect=2, functional_effect=2)
    )
    return folder


@pytest.fixture(autouse=True, scope="module")
def _private_mlflow(tmp_path_factory):
    """One store for each file, since their studies share a name and run in any order."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"
        )
        yield


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "data")
