"""The report's tables and verdicts, as plain values for the template. No subject is named in them."""

from importlib.metadata import version
from platform import python_version
from typing import Any

import pandas as pd

from mdd_kedro import __version__
from mdd_kedro.data.cohort.people import first_scans
from mdd_kedro.data.cohort.question import count_classes
from mdd_kedro.data.cohort.records import EXCLUDING, KEPT_WITHOUT
from mdd_kedro.estimators.shared_steps import Embedding
from mdd_kedro.report.results import Results
from mdd_kedro.validation.model import with_needs
from mdd_kedro.validation.splits import ROLES

Rows = list[dict[Any, Any]]

_WORTH_A_MENTION = 0.02
_LIBRARIES = (
    "kedro",
    "torch",
    "torch-geometric",
    "numpy",
    "pandas",
    "scipy",
    "scikit-learn",
    "statsmodels",
    "nibabel",
    "nilearn",
)


def cohort_flow(results: Results) -> Rows:
    """Each excluded subject counts once, under its first finding."""
    checkup = results.tables["checkup"]
    first = checkup[checkup["action"].isin(EXCLUDING)].drop_duplicates("subject_id")
    return first["check"].value_counts().rename("n").reset_index().to_dict("records")


def cautions(results: Results) -> Rows:
    checkup = results.tables["checkup"]
    noted = checkup[checkup["action"] == "noted"]
    noted = noted[noted["subject_id"].isna() | ~noted.duplicated(["subject_id", "check"])]
    noted = noted[
        noted["subject_id"].isna() | noted["subject_id"].isin(results.subjects["subject_id"])
    ]
    return noted["check"].value_counts().rename("n").reset_index().to_dict("records")


def modality_table(results: Results) -> Rows:
    """Who has each modality, and why the others lack it."""
    checkup = results.tables["checkup"]
    is_studied = checkup["subject_id"].isin(results.subjects["subject_id"])
    lacks = checkup[(checkup["action"] == KEPT_WITHOUT) & is_studied]
    lacks = lacks.drop_duplicates(["subject_id", "modality"])
    rows = []
    for name, modality in results.sample.modalities.items():
        rows.append(
            {
                "name": name,
                "kind": modality.title,
                "features": modality.values.n_features,
                "counts": count_classes(results.subjects[results.sample.has(name)]),
                "causes": lacks["check"][lacks["modality"] == name].value_counts().to_dict(),
            }
        )
    return rows


def _describe(site: str, people: pd.DataFrame) -> dict[str, Any]:
    return {
        "site": site,
        "counts": count_classes(people),
        "label": people["label"].mean(),
        "label_sd": people["label"].std(),
        "age": people["age"].mean(),
        "age_sd": people["age"].std(),
        "sex": (people["sex"] == sex_shown(people)).mean(),
        "mean_fd": people["mean_fd"].mean() if "mean_fd" in people else float("nan"),
    }


def sex_shown(people: pd.DataFrame) -> str:
    return "code 1" if people["sex"].str.startswith("code").any() else "female"


def site_table(results: Results) -> Rows:
    people = first_scans(results.subjects)
    sites = sorted(
        people.groupby("site"),
        key=lambda item: str(item[0]).rstrip("0123456789") + f"{len(str(item[0])):04d}",
    )
    return [_describe(str(site), own) for site, own in sites] + [_describe("All", people)]


def model_table(results: Results) -> Rows:
    summary = results.tables["summary"]
    is_the_papers = results.dataset == "rest_meta_mdd" and results.params.is_case_control
    rows = []
    for model in results.models:
        metrics = summary[summary["model"] == model.name].set_index("metric").to_dict("index")
        published = model.published.get(results.atlas.name) if results.atlas else None
        own = {"model": model.name, "n": len(results.scored_by(model.name))}
        rows.append(metrics | own | {"published": is_the_papers and published})
    return rows


def lead_comparisons(results: Results) -> Rows:
    """The headline's model against each other one, in AUC or r and, with a prefix, in the adjusted one."""
    metrics = results.legend.metrics
    table = results.tables["comparisons"]
    turned = table.assign(
        first=table["second"],
        second=table["first"],
        difference=-table["difference"],
        ci_low=-table["ci_high"],
        ci_high=-table["ci_low"],
    )
    both = pd.concat([table, turned])
    both = both[both["first"] == results.lead].set_index("second")
    adjusted = both[both["metric"] == metrics.adjusted].add_prefix("adjusted_")
    return both[both["metric"] == metrics.plain].join(adjusted).reset_index().to_dict("records")


def followed_confounds(results: Results) -> tuple[dict[str, list[str]], list[str]]:
    """The imaging models whose scores follow each confound, and the confounds not tested for all."""
    tests = results.tables["confound_tests"]
    tests = tests[tests["model"].isin(results.tables["verdicts"]["model"])]
    followed = tests[tests["p_holm"] < 0.05].groupby("confound", sort=False)["model"]
    untested = tests["confound"][tests["p_holm"].isna()].unique().tolist()
    return {str(confound): models.tolist() for confound, models in followed}, untested


def uncorrected_subjects(results: Results) -> int:
    """Test subjects of the first repeat whose site had too few training subjects for ComBat."""
    site = results.subjects["site"]
    count = 0
    for split in (split for split in results.splits if split.repeat == 1):
        count += int(
            (site.iloc[split.test].map(site.iloc[split.train].value_counts()).fillna(0) < 2).sum()
        )
    return count


def versions() -> str:
    libraries = [f"{name} {version(name)}" for name in _LIBRARIES]
    return ", ".join([f"mdd_kedro {__version__}", f"Python {python_version()}", *libraries])


def fold_sizes(results: Results) -> dict[str, str]:
    """How many scans have each role in a fold, as a number or a range."""
    sizes = {role: [len(getattr(split, role)) for split in results.splits] for role in ROLES}
    return {
        role: " to ".join(map(str, sorted({min(own), max(own)}))) for role, own in sizes.items()
    }


def best_other_model(results: Results) -> dict[str, Any] | None:
    """The imaging model that scored highest, if that is clearly above the headline's."""
    imaging = results.tables["verdicts"]["model"]
    means = results.metric(results.legend.metrics.adjusted)["mean"].filter(imaging).dropna()
    if means.empty or not means.max() > means.get(results.lead, -1) + _WORTH_A_MENTION:
        return None
    return {"model": means.idxmax(), "mean": means.max(), "among": len(imaging)}


def untrained_vits(results: Results) -> list[dict[str, Any]]:
    """Each ViT that kept its initial weights in some folds."""
    lead = results.models[results.names.index(results.lead)]
    rival = "both chance and a ridge" if results.params.vit.rival == "ridge" else "chance"
    of_lead = {step.key for step in with_needs([lead])}
    rows = []
    for step in (step for step in results.steps if isinstance(step, Embedding)):
        kept = [log["best_epoch"] for log in results.logs[step.key]]
        if 0 in kept:
            counts = {"untrained": kept.count(0), "folds": len(kept), "rival": rival}
            rows.append({"title": step.title, "is_leads": step.key in of_lead} | counts)
    return rows


def leading_differences(results: Results) -> Rows:
    """For each modality, how many features were tested and how many differ, with the first few of those."""
    rows = []
    for modality, table in results.tables["group_differences"].groupby("modality", sort=False):
        found = table[table["p_fdr"] < 0.05]
        counts = {"people": table["people"].iloc[0], "tested": len(table), "found": len(found)}
        rows.append({"modality": modality, "first": found.head(8).to_dict("records")} | counts)
    return rows
