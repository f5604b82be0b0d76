"""Canonical networks, such as the default mode, and importance summed within each."""

import re

import numpy as np
import pandas as pd

from mdd_kedro.arrays import Array

_FARTHEST = 20  # mm
_NONE = "unassigned"


def network_names(atlas: str, regions: pd.DataFrame) -> Array:
    """Dosenbach's regions have their own. Any other takes that of the nearest of Seitzman's 300 points."""
    from nilearn.datasets import fetch_coords_dosenbach_2010, fetch_coords_seitzman_2018

    points = fetch_coords_dosenbach_2010() if atlas == "dose" else fetch_coords_seitzman_2018()
    names = np.array([re.sub(r"(?<=[a-z])(?=[A-Z])", " ", one).lower() for one in points.networks])
    centres = regions[["x", "y", "z"]].to_numpy(float)
    distances = np.linalg.norm(centres[:, None] - points.rois.to_numpy(float), axis=2)
    return np.asarray(np.where(distances.min(1) <= _FARTHEST, names[distances.argmin(1)], _NONE))


def network_table(regions: pd.DataFrame) -> pd.DataFrame:
    """From one model's ``region_table``. A large network has a large share by its size alone."""
    table = (
        regions.dropna(subset="network")
        .groupby(["modality", "network"], as_index=False)
        .agg(regions=("importance", "size"), importance=("importance", "sum"))
    )
    shares = table.assign(importance=table["importance"].clip(lower=0)).groupby("modality")
    for column, name in (("importance", "share"), ("regions", "share_of_regions")):
        table[name] = shares[column].transform(lambda own: own / (own.sum() or np.nan))
    return table.sort_values(["modality", "importance"], ascending=[True, False])
