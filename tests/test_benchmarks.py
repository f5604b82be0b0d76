"""The peer must do the same work as the package, or its timings mean nothing."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np

from benchmarks import study_cases, training_cases
from benchmarks.samples import builtin_atlas
from mdd_kedro.data.scans.voxels import patch_layout
from mdd_kedro.parameters import Parameters
from tests.helpers import ROOT, SMALL


def test_the_benchmarks_networks_are_the_defaults():
    defaults = Parameters()
    pairs = [
        (training_cases.VIT, defaults.vit),
        (training_cases.FUSION, defaults.fusion),
        (training_cases.ADAM, defaults.fusion.cross_attention),
    ]
    for own, default in pairs:
        assert {
            k: v for k, v in vars(own).items() if k != "cross_attention"
        }.items() <= default.model_dump().items()


def test_both_sides_harmonise_alike():
    ours, textbook = (study_cases._harmonize(side, 320, 50)() for side in ("ours", "textbook"))
    np.testing.assert_allclose(ours, textbook, atol=2e-3)


def test_both_sides_build_the_same_graphs():
    setting = SimpleNamespace(layout=SimpleNamespace(n_regions=20))
    (neighbours, _), graph = (
        study_cases.graphs(side, setting)()[0] for side in ("ours", "textbook")
    )
    directed = {(i, j) for i, row in enumerate(neighbours[0].tolist()) for j in row}
    assert set(map(tuple, graph.edge_index.T.tolist())) == directed | {(j, i) for i, j in directed}


def test_both_sides_run_a_fold_from_files(simulated, monkeypatch):
    atlas = builtin_atlas("dose")
    monkeypatch.setattr(
        study_cases,
        "FIXED_EPOCHS",
        SMALL.model_copy(update={"vit": SMALL.vit.model_copy(update={"epochs": 1})}),
    )
    setting = SimpleNamespace(
        atlas=atlas, layout=patch_layout(atlas)[0], cohort=simulated, device="cpu"
    )
    ours, textbook = (study_cases.fold(side, setting)() for side in ("ours", "textbook"))
    assert {model: p.shape for model, p in ours.items()} == {
        model: p.shape for model, p in textbook.items()
    }


def test_the_training_benchmark_needs_no_framework():
    script = (
        "import sys;"
        "sys.modules.update(dict.fromkeys(['kedro', 'mlflow', 'nibabel', 'nilearn', 'pydantic']));"
        "import benchmarks.speed as s, types; c = s.training_cases;"
        "c.fusion_step('ours', types.SimpleNamespace(layout=c.spheres(), device='cpu'))()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
