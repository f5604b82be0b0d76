"""The maps that DPARSF derives from a resting-state scan, which REST-meta-MDD ships."""

import re
from collections.abc import Iterable
from pathlib import Path

from mdd_kedro.data.cohort.records import Finding, note
from mdd_kedro.data.cohort.request import search
from mdd_kedro.data.cohort.rest_meta_mdd import by_id, find_folder
from mdd_kedro.data.cohort.tables import plain
from mdd_kedro.errors import StudyError, listed

_MEASURES = {
    "alff": "ALFF",
    "falff": "fALFF",
    "reho": "ReHo",
    "dc": "DegreeCentrality",
    "degree": "DegreeCentrality",
    "degreecentrality": "DegreeCentrality",
    "vmhc": "VMHC",
}
_NAME = re.compile(rf"(s?[mz]?)({'|'.join(_MEASURES)})")
_PREFIXES = ("z", "m", "", "sz", "sm", "s")  # z-scored, divided by the mean, or raw; then smoothed
_IN_ARBITRARY_UNITS = re.compile(r"s?(ALFF|DegreeCentrality\w+)Map_")


def is_derived_map(name: str) -> bool:
    return _NAME.fullmatch(plain(name)) is not None


def has_arbitrary_units(path: str) -> bool:
    """Raw ALFF follows the scanner's gain, and raw degree the length of the scan."""
    return _IN_ARBITRARY_UNITS.match(Path(path).name) is not None


def _folder(root: Path, measure: str, without_global_signal: bool) -> Path | None:
    steps = "ARglobalC" if without_global_signal else "ARC"
    return find_folder(root, f"{measure}_FunImg{steps}*")


def find_derived_maps(
    root: Path, name: str, without_global_signal: bool
) -> tuple[dict[str, str], list[Finding]]:
    """Each subject's map of the measure that ``name`` spells, such as ``reho`` or ``zALFF``."""
    match = _NAME.fullmatch(plain(name))
    assert match is not None
    measure = _MEASURES[match[2]]
    if (folder := _folder(root, measure, without_global_signal)) is None:
        raise StudyError(
            f"{root} has no folder {measure}_FunImg* {'with' if without_global_signal else 'without'} "
            f"global signal regression. Download it, or give modalities.{name}.path."
        )
    stem = f"{measure}_PositiveWeighted" if measure == "DegreeCentrality" else measure
    patterns = [f"{prefix}{stem}*.nii*" for prefix in ([match[1]] if match[1] else _PREFIXES)]
    if not match[1]:
        patterns.append("*.nii*")
    pattern = next((one for one in patterns if any(folder.glob(one))), patterns[0])
    files, findings = by_id(folder, pattern)
    return files, [*findings, note("files chosen", f"{name} is {folder.name}/{pattern}", folder)]


def unused_derived_maps(root: Path, declared: Iterable[str]) -> list[Finding]:
    """A note on the measures that the download has, and that no modality is named after."""
    used = {_MEASURES[match[2]] for name in declared if (match := _NAME.fullmatch(plain(name)))}
    present = {folder.name.partition("_")[0] for folder in search(root, "*_FunImg*", 3)}
    unused = sorted(present & set(_MEASURES.values()) - used)
    reason = "the maps of {} are read only if declared, as in modalities.{}.kind=map"
    return [note("unused files", reason.format(listed(unused), unused[0]), root)] if unused else []
