"""From a cohort's files to a ``Sample``, through the package's readers but without Kedro."""

import numpy as np

from mdd_kedro.data.atlases import catalogue
from mdd_kedro.data.atlases.atlas import load_atlas
from mdd_kedro.data.atlases.files import locate
from mdd_kedro.data.cohort.discover import read_cohort
from mdd_kedro.data.cohort.request import Request
from mdd_kedro.modalities.kinds import kinds_of
from mdd_kedro.modalities.reading import Source
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.reading import ModalityParams


def builtin_atlas(name, atlas_dir=None):
    volumes = locate(name, atlas_dir) if name in catalogue.FILES else []
    return load_atlas(name, volumes, None, catalogue.N_REGIONS[name])


def read_taken(path, atlas, **settings):
    """The candidates, and each modality as its kind reads it."""
    params = Parameters(atlas=atlas.name, **settings)
    cohort = read_cohort(Request(path, (atlas.name,), params.inputs, modalities=params.modalities))
    taken = {}
    for name, kind in kinds_of(cohort, params).items():
        declared = params.modalities.get(name, ModalityParams())
        source = Source(name, declared, cohort, {atlas.name: atlas}, params)
        taken[name] = kind.read(source)[atlas.name]
    return cohort, taken


def read_sample(folder, atlas, **settings):
    cohort, taken = read_taken(folder, atlas, **settings)
    assert all(finding.action == "noted" for own in taken.values() for finding in own.findings)
    subjects = cohort.subjects.assign(label=cohort.subjects["label"].astype(np.int64))
    return Sample(subjects, {name: own.modality for name, own in taken.items()})
