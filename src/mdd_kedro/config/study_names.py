"""The name under which a study's files are kept."""

import json
import logging
import re
from pathlib import Path

from mdd_kedro.engine.fingerprint import fingerprint
from mdd_kedro.errors import StudyError
from mdd_kedro.parameters import Parameters

log = logging.getLogger(__name__)


def _cohorts_of(results: Path) -> set[Path]:
    """The cohorts that a study's results come from, as far as they are still in their place."""
    cohorts = set()
    for record in results.glob("*/run.json"):
        try:
            cohorts.add(Path(json.loads(record.read_text("utf-8"))["parameters"]["cohort"]))
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return {cohort.resolve() for cohort in cohorts if cohort.exists()}


def _name_of_cohort(params: Parameters) -> str:
    """The cohort's own name, with a suffix if another cohort of that name has a study already."""
    path = Path(params.cohort or "simulated").expanduser().resolve()
    name = re.sub(r"[^\w.+ -]", "_", path.name if path.is_dir() else path.stem).lstrip(".")
    name = name or "study"
    if params.bundle:  # new people's files never mix with a study's
        return name
    studies = Path(params.data_dir, "08_reporting").expanduser()
    distinct = f"{name}-{fingerprint(str(path))[:6]}"
    owners = _cohorts_of(studies / name)
    is_taken = bool(owners) and path not in owners
    if not is_taken and not (studies / distinct).exists():
        return name
    log.info("The study %s is of another cohort, so this one is %s.", name, distinct)
    return distinct


def latest_results(data_dir: str) -> Path | None:
    """The folder, ``<study>/<atlas>``, of the report that was written last."""
    reports = Path(data_dir, "08_reporting").expanduser().glob("*/*/report.html")
    latest = max(reports, key=lambda report: report.stat().st_mtime, default=None)
    return latest and latest.parent


def study_name(params: Parameters) -> str:
    if params.study is None:
        return _name_of_cohort(params)
    if not re.fullmatch(r"\w[\w.+ -]*", params.study):
        raise StudyError(
            f"study={params.study} is not a folder name. Use letters, digits, '-' and '_'."
        )
    return params.study
