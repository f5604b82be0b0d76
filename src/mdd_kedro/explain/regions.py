"""Names, coordinates and NIfTI maps of regions."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.cohort.images import GRID
from mdd_kedro.modalities.modality import Modality


def _centres(atlas: Atlas) -> pd.DataFrame:
    centres = atlas.centres if atlas.centres is not None else np.full((len(atlas.names), 3), np.nan)
    if atlas.volumes:
        centres = np.array(
            [GRID.millimetres(v).mean(0) if len(v) else [np.nan] * 3 for v in atlas.voxels(GRID)]
        )
    return pd.DataFrame(centres.round(1), columns=list("xyz"))


def describe_regions(atlas: Atlas, modalities: Mapping[str, Modality]) -> dict[str, pd.DataFrame]:
    """Each modality's regions, indexed by their numbers from zero. Only the atlas's have coordinates."""
    of_atlas = _centres(atlas).assign(region=atlas.names)[["region", *"xyz"]]
    described = {}
    for name, modality in modalities.items():
        regions = modality.regions()
        if modality.uses_atlas and atlas.names:
            described[name] = of_atlas.iloc[list(regions)]
        else:
            described[name] = pd.DataFrame({"region": regions}).reindex(columns=of_atlas.columns)
    return described


def write_map(atlas: Atlas, values: dict[int, float], path: Path, description: str) -> None:
    """Paint each region with its value, on the 1.5 mm MNI grid."""
    from nibabel.nifti1 import Nifti1Image

    volume = np.zeros(GRID.size, np.float32)
    for region, voxels in enumerate(atlas.voxels(GRID)):
        if region in values:
            volume[voxels] = values[region]
    image = Nifti1Image(volume.reshape(GRID.shape, order="F"), GRID.affine)
    image.set_sform(GRID.affine, "mni")
    image.header["descrip"] = description[:79]
    image.to_filename(path)
