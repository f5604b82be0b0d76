"""Cache keys follow the code that a task reaches, tried on an edited copy of the package."""

import shutil
from importlib import metadata

import pytest

from mdd_kedro.engine import code_fingerprint
from mdd_kedro.estimators.linear import Ridge
from mdd_kedro.estimators.shared_steps import Embedding
from mdd_kedro.modalities.timeseries import TimeSeries
from mdd_kedro.pipelines import fitting
from mdd_kedro.pipelines.evaluation import reporting
from tests.helpers import ROOT

JOBS = {
    "vit": (fitting._fit, Embedding),
    "baseline": (fitting._fit, Ridge),
    "series": (TimeSeries,),  # in the key of the data that any step reads
    "report": (reporting._render,),
}


def forget():
    for name in ("code_of", "_look_up", "_parse", "_versions", "_root"):
        getattr(code_fingerprint, name).cache_clear()


def keys():
    forget()
    return {name: code_fingerprint.code_of(*code) for name, code in JOBS.items()}


def changed(before):
    return {name for name, key in keys().items() if key != before[name]}


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(code_fingerprint, "_ROOT", tmp_path)
    yield shutil.copytree(ROOT / "src/mdd_kedro", tmp_path / "mdd_kedro")
    forget()


@pytest.mark.parametrize(
    ("file", "old", "new", "stale"),
    [
        ("nn/vit.py", "# Eq. 4", "# Equation 4", set()),
        ("nn/vit.py", "Return the region embeddings", "Give the embeddings", set()),
        ("nn/vit.py", "_POSITION_SD * torch", "0.5 * torch", {"vit", "report"}),
        (
            "estimators/training/ridge.py",
            "logspace(-2,",
            "logspace(-3,",
            {"baseline", "vit", "report"},
        ),
        (
            "estimators/training/embedding.py",
            'rival == "ridge"',
            'rival != "ridge"',
            {"vit", "report"},
        ),
        ("estimators/ensemble.py", "rank = 20", "rank = 22", set()),
        ("modalities/features/dynamics.py", "_WINDOW = 5", "_WINDOW = 7", {"series"}),
        ("report/templates/base.html", "<main>", "<main><hr>", {"report"}),
    ],
)
def test_an_edit_makes_stale_what_it_can_reach(package, file, old, new, stale):
    before = keys()
    source = (package / file).read_text()
    assert old in source
    (package / file).write_text(source.replace(old, new))
    assert changed(before) == stale


def test_a_library_upgrade_makes_its_users_stale(package, monkeypatch):
    before = keys()
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: version(name) + "1" * (name == "jinja2"))
    assert changed(before) == {"report"}


def test_stray_files_change_nothing(package):
    before = keys()
    for folder in ("nn", "report", "report/templates"):
        (package / folder / ".DS_Store").write_bytes(b"\xff\xfe\x00")
        (package / folder / ".ipynb_checkpoints").mkdir()
    assert not changed(before)


@pytest.mark.parametrize(
    ("statement", "use"),
    [
        ("from .extra import SCALE", "SCALE"),
        ("from . import extra", "extra.SCALE"),
        ("import mdd_kedro.nn.extra", "mdd_kedro.nn.extra.SCALE"),
        ("from mdd_kedro.nn.extra import *", "SCALE"),
    ],
)
def test_a_new_file_counts_however_it_is_imported(package, statement, use):
    vit = package / "nn/vit.py"
    vit.write_text(vit.read_text().replace("_POSITION_SD * torch", f"{use} * torch") + statement)
    (package / "nn/extra.py").write_text("SCALE = 1")
    before = keys()
    (package / "nn/extra.py").write_text("SCALE = 2")
    assert changed(before) == {"vit", "report"}


def test_a_users_own_modules_are_followed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lab_layers.py").write_text("WIDTH = 8\nUNUSED = 1")
    (tmp_path / "lab_net.py").write_text(
        "import lab_layers\nclass Net:\n    width = lab_layers.WIDTH"
    )

    def key(layers):
        (tmp_path / "lab_layers.py").write_text(layers)
        forget()
        return code_fingerprint.code_of(("lab_net", "Net"))

    assert (
        key("WIDTH = 8\nUNUSED = 1") == key("WIDTH = 8  # a remark\nUNUSED = 2") != key("WIDTH = 9")
    )
