"""A network's last layer has a logit for each class, or one output for a score."""

from torch import Tensor


def scores_of(outputs: Tensor) -> Tensor:
    """Along the last dimension: the log-odds of two classes, centred logits of more, or the score."""
    if outputs.shape[-1] == 2:
        return outputs.diff()
    return outputs if outputs.shape[-1] == 1 else outputs - outputs.mean(-1, keepdim=True)
