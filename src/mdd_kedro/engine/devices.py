"""The processor or GPU that the ``device`` parameter stands for."""

import logging
import os
from functools import cache

import torch

from mdd_kedro.errors import StudyError

log = logging.getLogger(__name__)


@cache
def _fault(device: torch.device) -> str | None:
    """Why the GPU runs no kernel. PyTorch also lists one that is too old for it, or is taken."""
    try:
        torch.ones(1, device=device).sum().item()
    except RuntimeError as error:
        return str(error).splitlines()[0]
    return None


@cache
def _best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if fault := _fault(torch.device("cuda")):
        log.warning("The GPU does not work (%s), so the networks run on the processor.", fault)
        return torch.device("cpu")
    return torch.device("cuda")


def find_device(requested: str) -> torch.device:
    if requested == "auto":
        return _best_device()
    device = torch.device(requested)
    if device.type == "cpu":
        return device
    if (device.index or 0) >= torch.cuda.device_count():
        raise StudyError(
            f"device={device}, but PyTorch sees {torch.cuda.device_count()} GPUs. "
            "Use device=auto, or install a CUDA build of PyTorch."
        )
    if fault := _fault(device):
        raise StudyError(f"device={device} does not work: {fault}. Use another, or device=cpu.")
    return device


def describe_device(requested: str) -> str:
    device = find_device(requested)
    return "the processor" if device.type == "cpu" else torch.cuda.get_device_name(device)


def free_gpu_memory(requested: str) -> int:
    """In bytes."""
    return torch.cuda.mem_get_info(find_device(requested))[0]


def visible_gpus(requested: str) -> list[str]:
    """The GPUs in use, as ``CUDA_VISIBLE_DEVICES`` names them. None if ``requested`` names its own."""
    count = torch.cuda.device_count() if find_device(requested) == torch.device("cuda") else 0
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (named.split(",") if named else list(map(str, range(count))))[:count]
