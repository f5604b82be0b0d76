"""``nn.Linear`` through the faster of PyTorch's two CPU back ends."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def linear(tokens: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Apply ``F.linear`` to ``[batch, tokens, features]``.

    A 1×1 convolution is the same product but runs in oneDNN, which uses AVX-512 on every make of
    processor. ``F.linear`` runs in MKL, which does not. Without AVX-512 the two are level, but for
    oneDNN's gradient of the weights, which takes three times as long.
    """
    if tokens.device.type != "cpu" or not _HAS_AVX512:
        return F.linear(tokens.flatten(0, 1), weight, bias).view(*tokens.shape[:2], len(weight))
    image = tokens.contiguous().unsqueeze(2).permute(0, 3, 1, 2)  # channels last
    return F.conv2d(image, weight[:, :, None, None], bias).permute(0, 2, 3, 1).squeeze(2)


class TokenLinear(nn.Linear):
    """``nn.Linear`` for inputs of shape ``[batch, tokens, features]``."""

    def forward(self, tokens: Tensor) -> Tensor:
        return linear(tokens, self.weight, self.bias)

    def by_feature(self, tokens: Tensor) -> Tensor:
        """The same values. Where that spares attention a copy, they lie in memory feature by feature."""
        if tokens.device.type != "cpu" or _HAS_AVX512:
            return self.forward(tokens)
        columns = torch.addmm(self.bias[:, None], self.weight, tokens.flatten(0, 1).T)
        return columns.view(self.out_features, *tokens.shape[:2]).permute(1, 2, 0)
