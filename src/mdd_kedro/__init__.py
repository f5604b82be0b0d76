"""Structural and functional MRI against major depression, evaluated without leakage."""

import os
import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.6.0"

# These libraries report usage unless told not to, and this process holds patient data.
os.environ["KEDRO_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

# PyG raises this as it is imported, and users can do nothing about it.
warnings.filterwarnings("ignore", "`torch.jit.script` is not supported", FutureWarning)

if TYPE_CHECKING:
    from mdd_kedro.api import (
        Bundle,
        FileModality,
        FittedModel,
        Harmonizer,
        LeakageError,
        Modality,
        Model,
        Representation,
        Result,
        StudyError,
        cross_validate,
        fit_features,
    )

__all__ = [
    "Bundle",
    "FileModality",
    "FittedModel",
    "Harmonizer",
    "LeakageError",
    "Modality",
    "Model",
    "Representation",
    "Result",
    "StudyError",
    "cross_validate",
    "fit_features",
]


def __getattr__(name: str) -> Any:
    """Load the Python interface on first use, so that commands and workers need not."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("mdd_kedro.api"), name)
