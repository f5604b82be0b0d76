"""Splits a network's score among its inputs by integrated gradients, with the graphs held fixed."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mdd_kedro.arrays import Array
from mdd_kedro.nn.gat import Graph
from mdd_kedro.nn.readout import scores_of

STEPS = 8


def integrate(
    logits: Callable[..., Tensor], graphs: Sequence[Graph], baselines: Sequence[Tensor], output: int
) -> list[Array]:
    """Return each node feature's part, for each graph. ``logits`` takes one graph per modality."""
    from captum.attr import IntegratedGradients

    def score(*args: Tensor) -> Tensor:
        *nodes, rows = args
        moved = (
            Graph(x, graph.neighbours[rows], graph.weights[rows])
            for x, graph in zip(nodes, graphs, strict=True)
        )
        return scores_of(logits(*moved))[:, output]

    inputs = tuple(graph.nodes for graph in graphs)
    rows = torch.arange(len(inputs[0]), device=inputs[0].device)
    parts = IntegratedGradients(score).attribute(
        inputs,
        tuple(start.expand_as(x) for start, x in zip(baselines, inputs, strict=True)),
        additional_forward_args=(rows,),
        n_steps=STEPS,
        internal_batch_size=len(rows),
    )
    return [part.detach().float().cpu().numpy() for part in parts]
