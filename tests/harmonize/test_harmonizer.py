import numpy as np
import pytest

from mdd_kedro.harmonize.harmonizer import Covariates, Harmonizer
from mdd_kedro.parameters.models import HarmonizationParams
from mdd_kedro.testing.toy import toy_people


@pytest.fixture
def confounded():
    rng = np.random.default_rng(0)
    covariates = Covariates.of(toy_people(600, rng))
    code = np.unique(covariates.site, return_inverse=True)[1]
    values = (
        rng.normal(size=(600, 50))
        + covariates.age_sex @ [[0.05], [1]]
        + rng.normal(size=(3, 50))[code]
    )
    return values.astype(np.float32), covariates


def test_removes_age_sex_and_site_from_new_subjects(confounded):
    values, covariates = confounded
    harmonizer = Harmonizer.fit(values[:300], covariates[:300], HarmonizationParams())
    new = covariates[300:]
    design = np.column_stack([new.age_sex, new.site[:, None] == np.unique(new.site)])

    def explained(x):
        return 1 - np.linalg.lstsq(design, x)[1].sum() / (x.var(0).sum() * len(x))

    assert explained(values[300:]) > 0.5
    assert explained(harmonizer.transform(values[300:], new)) < 0.04


def test_a_row_is_corrected_alike_alone_after_storage_and_by_either_engine(confounded):
    values, covariates = confounded
    harmonizer = Harmonizer.fit(values, covariates, HarmonizationParams(cautious=False))
    library = Harmonizer.fit(values, covariates, HarmonizationParams(engine="neuroharmonize"))
    together = harmonizer.transform(values, covariates)
    alone = Harmonizer.from_arrays(harmonizer.to_arrays()).transform(values[7:8], covariates[7:8])
    np.testing.assert_allclose(alone[0], together[7], atol=1e-5)
    np.testing.assert_allclose(library.transform(values, covariates), together, atol=1e-4)


def test_with_both_steps_off_nothing_changes(confounded):
    values, covariates = confounded
    off = Harmonizer.fit(values, covariates, HarmonizationParams(age_sex=False, site=False))
    np.testing.assert_array_equal(off.transform(values, covariates), values)
