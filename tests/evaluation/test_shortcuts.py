"""Each shortcut must leak what it says it does. How much that inflates needs full-size networks."""

import pytest

from mdd_kedro.evaluation.shortcuts import Audit
from tests.helpers import SMALL, toy_sample


@pytest.mark.parametrize(
    ("protocol", "leaks"),
    [
        ("ours", False),
        ("fixed_test_set", False),
        ("harmonised_together", True),
        ("diagnosis_in_combat", True),
        ("vit_on_everyone", True),
    ],
)
def test_who_has_shaped_the_graphs(protocol, leaks):
    audit, seen = Audit(toy_sample(), "structural", SMALL, shuffled=True), []

    def spy(graphs, split):
        seen.append(set(audit.sample.ids[split.test]) <= set(graphs["structural"].trained_on))
        return {}

    audit._score = spy
    audit.run(protocol, 0)
    assert set(seen) == {leaks}
