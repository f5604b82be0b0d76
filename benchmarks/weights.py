"""Gives a textbook network the weights of ours, so that the two can be compared number by number."""

import torch


def _attention(w, ours, theirs):
    return {
        f"{theirs}.{target}{kind}": torch.cat([w[f"{ours}.{part}.{kind}"] for part in parts])
        for kind in ("weight", "bias")
        for target, parts in (("in_proj_", ("query", "key", "value")), ("out_proj.", ("out",)))
    }


def _renamed(w, ours, theirs):
    return {f"{theirs}.{kind}": w[f"{ours}.{kind}"] for kind in ("weight", "bias")}


def vit_state(w, ours, textbook):
    """``w`` maps our parameters' names to tensors: their values, or their gradients."""
    projection = torch.zeros_like(textbook.embed.weight)
    projection[:, ours.patches.used] = w["patches.weight"].T
    state = {"embed.weight": projection, "cls": w["cls"], "position": w["position"]} | _renamed(
        w, "head", "head"
    )
    for i in range(len(ours.layers)):
        a = f"layers.{i}"
        b = f"encoder.layers.{i}"
        state |= _attention(w, f"{a}.attention", f"{b}.self_attn")
        for mine, theirs in {
            "norm1": "norm1",
            "norm2": "norm2",
            "expand": "linear1",
            "contract": "linear2",
        }.items():
            state |= _renamed(w, f"{a}.{mine}", f"{b}.{theirs}")
    return state


def classifier_state(w, ours, _textbook):
    state = {name: value for name, value in w.items() if name.startswith("mlp.")}
    for i in range(len(ours.encoders)):
        state[f"gats.{i}.lin.weight"] = w[f"encoders.{i}.project.weight"]
        state[f"gats.{i}.att_dst"] = w[f"encoders.{i}.a_target"][None]
        state[f"gats.{i}.att_src"] = w[f"encoders.{i}.a_source"][None]
    for i, side in enumerate(("structure", "function") if ours.cross else ()):
        state |= _attention(w, f"cross.attention.{i}", f"to_{side}")
        state |= _renamed(w, f"cross.norms.{i}", f"norm_{side}")
    return state
