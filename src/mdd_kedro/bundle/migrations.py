"""Brings bundles of earlier formats to the present one, in memory. Their probabilities do not change."""

from typing import Any

import numpy as np
from scipy.special import logit, ndtri

from mdd_kedro.arrays import Array, Arrays, prefixed, under
from mdd_kedro.data.scans.connectivity import count_regions
from mdd_kedro.estimators.shelf.trees import stored_trees

_CROSS_ATTENTION = {
    "to_structure": "attention.0",
    "to_function": "attention.1",
    "norm_structure": "norms.0",
    "norm_function": "norms.1",
}


def _from_format_1(arrays: dict[str, Array]) -> None:
    """Each ridge was a member of its own, and the network read plain tangent edges."""
    if "ensemble.kinds" in arrays:
        arrays["ensemble.members"] = arrays["ensemble.kinds"]
        arrays["ensemble.node_view"] = np.array("tangent")


def _from_format_2(description: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Array]:
    """Nothing was kept of how scans were read, and the bundle itself held hashes of its subjects."""
    training = description["training"]
    card = description["card"]
    aucs = {row["model"]: row["mean"] for row in card["results"] if row["metric"] == "auc"}
    training["patient_share"] = card["patients"] / (card["patients"] + card["controls"])
    training["separation"] = {
        model: float(2**0.5 * ndtri(np.clip(np.nan_to_num(auc), 0.5, 0.999)))
        for model, auc in aucs.items()
    }
    card["verdicts"] = []
    unknown = dict.fromkeys(("dataset", "denoised", "global_signal", "modulation"))
    description["reading"] = unknown | {"inputs": {}, "match": []}
    description["region_names"] = []
    has_series = "functional" in description["modalities"]
    description["kept_regions"] = list(range(len(arrays["atlas.names"]) * has_series))
    description["parameters"]["exclude"]["min_coverage"] = 0.0
    card["uses_atlas"] = has_series or "template" in arrays
    description["site_offsets"] = {}
    salt = training.pop("salt")
    hashes = training.pop("hashes")
    return {"salt": np.array(salt), "hashes": np.array(hashes)} if hashes else {}


def _linear_part(old: Arrays) -> Arrays:
    """The ridge on one kind of feature, whose name also stood for its modality."""
    part = dict(old)
    kind = part.pop("kind").item()
    is_structural = kind == "structural"
    part["modality"] = np.array("structural" if is_structural else "functional")
    part["representation"] = np.array("values" if is_structural else kind)
    part["reference"] = part.pop("whitening")
    part["mean"] = part["combat.mean"].copy()
    return part


def _ensemble(old: Arrays, modalities: list[str]) -> Arrays:
    """Its ridges were stored under their kinds of feature."""
    kept = ("stack", "members", "shapes", "design", "network")
    ensemble = {name: array for name, array in old.items() if name.startswith(kept)}
    for i, kind in enumerate(old["kinds"].tolist()):
        ensemble |= prefixed(f"ridge{i}.", _linear_part(under(f"{kind}.", old)))
    nodes = {"structural": "values", "functional": old["node_view"].item()}
    return ensemble | {"sources": np.array([(name, nodes[name]) for name in modalities])}


def _from_format_3(description: dict[str, Any], arrays: Arrays) -> None:
    """Arrays were named after models, of which there was a fixed list."""
    modalities = description["modalities"]
    description["private_models"] = []
    description["reads"] = {}
    for name in description["models"]:
        own = {key: arrays.pop(f"{name}.{key}") for key in under(f"{name}.", arrays)}
        if "stack" in own:
            own = _ensemble(own, modalities)
        elif "kind" in own:
            own = _linear_part(own)
        arrays |= prefixed(f"model.{name}.", own)
        description["reads"][name] = [one for one in modalities if name.endswith(one)] or modalities
    arrays |= {f"vit.structural.{key}": arrays.pop(f"vit.{key}") for key in under("vit.", arrays)}
    on_signals = description["parameters"]["harmonization"]["functional"] == "timeseries"
    inputs = {"structural": "values", "functional": "rows_from_signals" if on_signals else "rows"}
    for name in modalities:
        added = {"modality": np.array(name), "representation": np.array(inputs[name])}
        arrays |= prefixed(f"harmonizer.{name}.", added | {"reference": np.empty(0)})
    if "functional" in modalities:  # its usual distance was a mean over the diagonal's zeros too
        regions = count_regions(len(arrays["harmonizer.functional.mean"]))
        description["training"]["usual_distance"]["functional"][0] -= np.log(1 - 1 / regions) / 2


def _paper_sources(description: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """What was kept of the reading of the paper's two modalities lay among the other entries."""
    names = arrays["atlas.names"].tolist()
    layout = {key: arrays.pop(f"layout.{key}") for key in under("layout.", arrays)}
    modulation = description["reading"].pop("modulation")
    found: dict[str, tuple[str, dict[str, Any]]] = {}
    if "template" in arrays:
        arrays["source.structural.template"] = arrays.pop("template")
        found["structural"] = ("grey_matter", {"modulation": modulation})
    elif layout:
        regions = np.repeat(arrays.pop("regions"), np.diff(layout["offsets"]))
        measures = arrays.pop("measures")[layout["positions"]]
        found["structural"] = (
            "measures",
            {"regions": regions.tolist(), "measures": measures.tolist()},
        )
    series = {name: description.pop(name) for name in ("kept_regions", "time_points")}
    series |= {"header": description.pop("region_names"), "names": names, "in_atlas": True}
    if "functional" in description["modalities"]:
        found["functional"] = ("timeseries", series)
    return {
        name: {"kind": kind, "declared": {}, "notes": notes}
        for name, (kind, notes) in found.items()
    }


def _ensemble_for_gaps(own: Arrays, modalities: list[str], prior: float) -> None:
    """It had one stack, for people with both modalities. With one, a person gets that one's ridges."""
    count, neighbours, width, corresponding = own["design"].tolist()
    graphs = len(modalities)
    biases = [np.diff(own[f"network{i}.head.bias"])[0] for i in range(count)]
    own["design"] = np.array([count, neighbours, width])
    own["corresponding"] = np.full((graphs, graphs), bool(corresponding))
    own["centres"] = -np.mean(biases, dtype=float) * np.eye(1, graphs**2)[0]
    members = own["members"].tolist()
    ridges = [own[f"ridge{members.index(name)}.modality"].item() for name in dict.fromkeys(members)]
    needs = [[one] for one in ridges] + [[a, b] for a in modalities for b in modalities]
    whole = own.pop("stack")
    alone = list(np.eye(graphs, dtype=bool)) if graphs > 1 else []
    own |= {
        "stack.members": np.minimum(np.arange(len(needs)), len(ridges)),
        "stack.needs": np.array([np.isin(modalities, one) for one in needs]),
        "stack.centres": np.zeros(len(needs)),
        "stack.patterns": np.array([*alone, np.ones(graphs, bool)]),
        "stack.weights": np.array([np.r_[whole[:-2], 0, prior]] * len(alone) + [whole]),
    }


def _from_format_4(description: dict[str, Any], arrays: Arrays) -> None:
    """There were two modalities at most, and everyone had them all."""
    training = description["training"]
    modalities = description["modalities"]
    people = description["card"]["patients"] + description["card"]["controls"]
    training["patient_shares"] = dict.fromkeys(description["models"], training["patient_share"])
    training["categorical"] = []
    training["question"] = {"target": "diagnosis", "positive": "patient", "negative": "control"}
    description["parameters"]["covariates"] = ["age", "sex"]
    training["having"] = dict.fromkeys(modalities, people)
    description["sources"] = _paper_sources(description, arrays)
    description["take_gaps"] = [name for name in description["models"] if name == "ensemble"]
    if description["take_gaps"]:
        own = {key: arrays.pop(f"model.ensemble.{key}") for key in under("model.ensemble.", arrays)}
        _ensemble_for_gaps(own, modalities, float(logit(training["patient_share"])))
        arrays |= prefixed("model.ensemble.", own)
    for old, new in _CROSS_ATTENTION.items():
        before, after = (f"model.cross_attention.weights.cross.{name}." for name in (old, new))
        arrays |= {after + key: arrays.pop(before + key) for key in under(before, arrays)}


def _from_format_5(description: dict[str, Any], arrays: Arrays) -> None:
    """There were always two classes, so a model had one score and nothing had an axis for them."""
    training = description["training"]
    card = description["card"]
    old = training["question"]
    training["question"] = {"target": old["target"], "classes": [old["negative"], old["positive"]]}
    del training["patient_share"]
    training["usual"] = {model: [share] for model, share in training.pop("patient_shares").items()}
    for by_model in (training["separation"], *description["site_offsets"].values()):
        by_model |= {model: [value] for model, value in by_model.items()}
    card["counts"] = [card.pop("patients"), card.pop("controls")]
    ours = tuple(
        f"model.{name}."
        for name in description["models"]
        if name not in description["parameters"].get("estimators", {})
    )
    for name in [name for name in arrays if name.startswith(ours)]:
        if name.endswith(".weights") and name.removesuffix("weights") + "log_age" in arrays:
            arrays[name] = arrays[name][None]
        elif name in ("model.ensemble.centres", "model.ensemble.stack.centres"):
            arrays[name] = arrays[name][:, None]


def _with_lasting_trees(arrays: Arrays) -> None:
    """Up to format 5, gradient boosting was stored as scikit-learn had it."""
    for name in [name for name in arrays if name.endswith(".skops")]:
        if trees := stored_trees(arrays[name].tobytes()):
            from skops import io

            arrays[name] = np.frombuffer(io.dumps(trees), np.uint8)


def migrate(
    version: int, description: dict[str, Any], arrays: dict[str, Array]
) -> dict[str, Array]:
    """Update both in place. Return the register of training subjects, if the bundle held one."""
    if version < 2:
        _from_format_1(arrays)
    register = _from_format_2(description, arrays) if version < 3 else {}
    if version < 4:
        _from_format_3(description, arrays)
    if version < 5:
        _from_format_4(description, arrays)
    if version < 6:
        _from_format_5(description, arrays)
        _with_lasting_trees(arrays)
    return register
