"""Whether grey-matter maps hold volume (modulated) or density (unmodulated), by their names."""

import re
from collections import Counter
from pathlib import PureWindowsPath

from mdd_kedro.data.cohort.records import Cohort, Finding, note, of_modality

_NAMES = {  # of SPM, CAT12, DPABI, FSL-VBM and fMRIPrep
    "modulated": re.compile(r"(^|[/_])s?\d*m0?wr?[cp]1|_mod[._]|desc-mod"),
    "unmodulated": re.compile(r"(^|[/_])s?\d*wr?[cp]1|_probseg\.|_to_template_GM\."),
}
_OTHER_MEASURE = re.compile(r"(?<![a-z])s?[mz]?(f?alff|reho|vmhc|degreecentrality)", re.IGNORECASE)


def _kind(path: str) -> str | None:
    """The file's own name tells, or else its folder's."""
    for part in path.replace("\\", "/").split("/")[:-3:-1]:
        for kind, pattern in _NAMES.items():
            if pattern.search(part):
                return kind
    return None


def usual_modulation(paths: list[str]) -> str | None:
    kinds = Counter(filter(None, map(_kind, paths)))
    return kinds.most_common(1)[0][0] if kinds else None


def _other_measures(cohort: Cohort) -> list[Finding]:
    """Divided by its mean, a map of function has the values and much of the pattern of grey matter."""
    reason = "is {} by its name, not grey matter. Declare it with modalities.<name>.kind=map"
    return [
        Finding(subject, "not grey matter", "flawed", reason.format(match[1]), path)
        for subject, path in zip(cohort.subjects["subject_id"], cohort.paths("gm"), strict=True)
        if (match := _OTHER_MEASURE.search(PureWindowsPath(path).name))
    ]


def modulation_findings(cohort: Cohort) -> list[Finding]:
    usual = usual_modulation(cohort.paths("gm"))
    findings = _other_measures(cohort) + [
        Finding(
            subject, "other kind of map", "flawed", f"is {kind}, but most maps are {usual}", path
        )
        for subject, path in zip(cohort.subjects["subject_id"], cohort.paths("gm"), strict=True)
        if (kind := _kind(path)) not in (None, usual)
    ]
    if usual == "unmodulated":
        reason = (
            "the maps are unmodulated, so they hold the probability of grey matter, not its volume"
        )
        findings.append(note("unmodulated maps", reason))
    return of_modality("structural", findings)
