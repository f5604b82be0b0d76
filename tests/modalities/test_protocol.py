"""Every kind of modality passes the checks that a user's does, and those checks can fail."""

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

from benchmarks.samples import builtin_atlas, read_sample
from mdd_kedro import Modality, cross_validate, modalities
from mdd_kedro.arrays import Rows
from mdd_kedro.modalities.correlations import Correlations
from mdd_kedro.modalities.kinds import built_in_kinds
from mdd_kedro.modalities.matrices import Matrices
from mdd_kedro.modalities.modality import Representation
from mdd_kedro.modalities.table import Table
from mdd_kedro.testing import check_modality
from mdd_kedro.testing.toy import toy_sample
from tests.helpers import ROOT, as_arguments

SAMPLE = toy_sample()
EDGES = SAMPLE["functional"].values


@dataclass(frozen=True)
class Profiles(Modality):
    """A user's kind: six points along each of several tracts."""

    title = "tract profiles"
    representations: ClassVar = {"points": Representation(shared_scale=True)}

    def region_columns(self):
        return list(np.arange(self.values.n_features).reshape(-1, 6))

    def describe(self, study):
        return ["Each tract was sampled at six points."]


@pytest.mark.parametrize(
    "modality",
    [
        *SAMPLE.modalities.values(),
        *(kind(EDGES) for kind in (Matrices, Correlations, Table, Profiles)),
    ],
    ids=lambda modality: type(modality).__name__,
)
def test_a_kind(modality):
    check_modality(modality)


def test_grey_matter(simulated):
    check_modality(read_sample(simulated, builtin_atlas("dose"))["structural"])


class RelativeToTheGroup(Representation):
    def extract(self, modality, reference):
        values = modality.values.read()
        return Rows.of(values - values.mean(0))


class Leaky(Profiles):
    representations: ClassVar = {"points": RelativeToTheGroup(shared_scale=True)}


class Partial(Profiles):
    def region_columns(self):
        return super().region_columns()[1:]


@pytest.mark.parametrize(
    ("kind", "message"), [(Leaky, "who else is there"), (Partial, "do not add up")]
)
def test_a_fault_is_found(kind, message):
    with pytest.raises(AssertionError, match=message):
        check_modality(kind(EDGES))


def test_a_users_kind_runs_and_describes_itself(tmp_path):
    people, _ = as_arguments(SAMPLE)
    result = cross_validate(people, {"tracts": Profiles(EDGES)}, cv={"folds": 3}, workers=1)
    assert list(result.verdicts["model"]) == ["ensemble", "linear_tracts"]
    assert set(result.verdicts["verdict"]) == {"evidence"}
    assert "sampled at six points" in result.report(tmp_path / "report.html").read_text()


def test_a_file_among_the_kinds_is_found_by_itself(tmp_path, monkeypatch):
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/modalities.md").read_text(), re.DOTALL
    )
    (tmp_path / "tracts.py").write_text(code)
    monkeypatch.setattr(modalities, "__path__", [*modalities.__path__, str(tmp_path)])
    kind = built_in_kinds.__wrapped__()["tract_profiles"]
    check_modality(kind(Rows.of(np.random.default_rng(0).normal(size=(30, 300)))))
