"""Whether a modality's series or matrices have the study's atlas's regions, or regions of their own."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.cohort.images import is_image
from mdd_kedro.data.cohort.records import Finding, SeriesFile, note
from mdd_kedro.data.scans.columns import follows_atlas
from mdd_kedro.data.scans.matrix_values import is_most
from mdd_kedro.errors import FlawedScan
from mdd_kedro.modalities.reading import Source

_FILES_TO_TRY = 5


class Parcellation(NamedTuple):
    atlas: Atlas  # without names, if any number of regions will do
    in_atlas: bool
    findings: list[Finding]


def _follows(path: Path, atlas: Atlas, read: Callable[[Path], SeriesFile]) -> bool:
    try:
        return is_image(path) or follows_atlas(read(path), atlas, path)
    except FlawedScan:
        return False


def parcellation(
    source: Source, name: str, paths: list[str], read: Callable[[Path], SeriesFile]
) -> Parcellation:
    """The paper's modality has to follow the atlas. Of a declared one, the first files tell."""
    atlas = source.atlases[name]
    if like := source.like:
        is_known = like["in_atlas"] and atlas.names
        return Parcellation(
            atlas if is_known else Atlas("custom", like["names"]), like["in_atlas"], []
        )
    if not source.is_declared:
        return Parcellation(atlas, True, [])
    present = (path for path in map(Path, dict.fromkeys(paths)) if path.is_file())
    answers = [_follows(path, atlas, read) for path in islice(present, _FILES_TO_TRY)]
    if source.declared.own_regions or not is_most(answers):
        return Parcellation(Atlas("custom", []), False, [])
    reason = (
        f"{source.name} is taken to have the regions of atlas {name}, in its order; if it has others, "
        f"set modalities.{source.name}.own_regions=true"
    )
    return Parcellation(atlas, True, [note("atlas assumed", reason)])
