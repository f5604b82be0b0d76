"""Where DPABI's ROISignals files keep each atlas. Within one, columns follow ascending label."""

import re
from pathlib import Path

from mdd_kedro.errors import FlawedScan

COLUMNS = {
    "aal": slice(0, 116),
    "ho": slice(116, 228),
    "ck": slice(228, 428),
    "dose": slice(1408, 1568),
}
"""Under DPARSF's default list of regions, to which later versions only add."""

BY_PRODUCTS = ("ROICorrelation", "ROI_OrderKey", "ROI_CenterOfMass")
"""How the other files start that DPABI writes beside each subject's signals."""

_BY_REGION = re.compile("ROISignals|ROICorrelation(_FisherZ)?")
_EARLY_WIDTHS = (1568, 1569)  # without and with the global signal
_LATER_WIDTH = 1833  # with Power's 264 regions
_VOLUMES = {"aal": r"\baal\.nii", "ho": "HarvardOxford", "ck": "CC200", "dose": "Dosenbach"}
_SURFACE = re.compile(r"Surf[LR]H|FunSurf|FunVolu|DPABISurf|fsaverage|\.gii\b", re.IGNORECASE)


def order_key(signals: Path) -> Path:
    """DPABI's list of what each column holds."""
    return signals.with_name(_BY_REGION.sub("ROI_OrderKey", signals.name)).with_suffix(".tsv")


def _not_the_default_list(why: str) -> FlawedScan:
    return FlawedScan(
        "wrong regions",
        f"{why}, so its columns are not those of DPARSF's volume atlases. Use atlas=custom, "
        "on files that hold one parcellation",
    )


def atlas_columns(atlas: str, width: int, signals: Path) -> slice:
    """By the order key if there is one, and otherwise by the default list, if the width fits it."""
    key = order_key(signals)
    has_key = key != signals and key.is_file()
    lines = key.read_text("latin-1").splitlines()[1:] if has_key else []
    folders = () if "FunImg" in signals.parent.name else signals.parts[-4:-1]  # FunImg is DPARSF's
    if _SURFACE.search(" ".join([*folders, *lines])):
        raise _not_the_default_list("comes from DPABISurf")
    if len(lines) == width:
        own = [i for i, line in enumerate(lines) if re.search(_VOLUMES[atlas], line, re.IGNORECASE)]
        size = COLUMNS[atlas].stop - COLUMNS[atlas].start
        if len(own) != size or own[-1] - own[0] != size - 1:
            raise _not_the_default_list(f"has {len(own)} regions of {atlas} by {key.name}")
        return slice(own[0], own[-1] + 1)
    if width not in _EARLY_WIDTHS and width < _LATER_WIDTH:
        raise _not_the_default_list(f"has {width} columns, not 1,568, 1,569 or 1,833 and more")
    return COLUMNS[atlas]
