"""The paper's equations for one subject, written out in NumPy."""

import numpy as np
from scipy.special import erf, softmax


def affine(x, w, name):
    return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]


def layer_norm(x, w, name):
    centred = x - x.mean(1, keepdims=True)
    return (
        centred / np.sqrt(x.var(1, keepdims=True) + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]
    )


def attention(x, context, w, name, heads):
    q, k, v = (
        np.split(affine(z, w, f"{name}.{p}"), heads, 1)
        for z, p in [(x, "query"), (context, "key"), (context, "value")]
    )
    out = [softmax(q[h] @ k[h].T / np.sqrt(q[h].shape[1]), 1) @ v[h] for h in range(heads)]  # Eq. 7
    return affine(np.hstack(out), w, f"{name}.out")


def vit(patches, projection, w, params):
    z = np.vstack([w["cls"][0], patches @ projection.T]) + w["position"][0]  # Eq. 2, 3
    for layer in (f"layers.{i}" for i in range(params.layers)):
        normed = layer_norm(z, w, f"{layer}.norm1")
        z = attention(normed, normed, w, f"{layer}.attention", params.heads) + z  # Eq. 4
        hidden = affine(layer_norm(z, w, f"{layer}.norm2"), w, f"{layer}.expand")
        z = affine(hidden * (1 + erf(hidden / np.sqrt(2))) / 2, w, f"{layer}.contract") + z  # Eq. 5
    return softmax(affine(z.ravel(), w, "head"))  # Eq. 8, 9


def gat(z, neighbours, w, name):
    heads = []
    for k, weight in enumerate(np.split(w[f"{name}.project.weight"], len(w[f"{name}.a_target"]))):
        a = np.r_[w[f"{name}.a_target"][k], w[f"{name}.a_source"][k]]
        wz = z @ weight.T
        h = []
        for i in range(len(z)):
            around = [
                j for j in range(len(z)) if j == i or j in neighbours[i] or i in neighbours[j]
            ]
            e = np.array([a @ np.r_[wz[i], wz[j]] for j in around])
            total = softmax(np.where(e > 0, e, 0.2 * e)) @ wz[around]  # Eq. 12, 13
            h.append(np.where(total > 0, total, np.expm1(total)))  # Eq. 14
        heads.append(h)
    return np.hstack(heads)  # Eq. 15


def classifier(model, graphs, w, params):
    h = [gat(z, neighbours, w, f"encoders.{i}") for i, (z, neighbours) in enumerate(graphs)]
    if model == "cross_attention":
        (s, f) = h
        heads = params.attention_heads
        h = [
            layer_norm(
                s + attention(s, f, w, "cross.attention.0", heads), w, "cross.norms.0"
            ),  # Eq. 27
            layer_norm(
                f + attention(f, s, w, "cross.attention.1", heads), w, "cross.norms.1"
            ),  # Eq. 24
        ]
    fused = np.concatenate([nodes.mean(0) for nodes in h])  # Eq. 16, 17
    return softmax(affine(np.maximum(affine(fused, w, "mlp.0"), 0), w, "mlp.3"))  # Eq. 18 to 21
