"""A stand-in for a GPU: a device of its own, whose tensors keep their values on the CPU.

It refuses what CUDA would, such as an operation on two devices, and counts the copies that CUDA would
wait for. It shows mistakes, not speed. Registering it changes PyTorch for good, so it gets a process.
"""

from collections import Counter
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

aten = torch.ops.aten


class _Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


_setup_privateuseone_for_python_backend("standin", _Backend())
DEVICE = torch.device("standin", 0)
copies = Counter()

_WAITS = {aten._local_scalar_dense.default, aten.nonzero.default, aten.masked_select.default}
_MAY_MIX = {aten.copy_.default, aten.index.Tensor, aten.index_put_.default, aten.index_put.default}


class OnDevice(torch.Tensor):
    is_cuda = True  # by this, PyG decides where to put a batch's index

    @staticmethod
    def __new__(cls, held):
        shape = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=DEVICE, **shape
        )
        tensor.held = held
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __deepcopy__(self, memo):
        own = OnDevice(self.held.clone())
        return (
            torch.nn.Parameter(own, self.requires_grad)
            if isinstance(self, torch.nn.Parameter)
            else own
        )


def _run(func, args, kwargs):
    tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
    is_from_device = any(isinstance(one, OnDevice) for one in tensors)
    is_from_host = any(not isinstance(one, OnDevice) and one.dim() for one in tensors)
    asked = kwargs.get("device")
    is_to_device = asked.type == DEVICE.type if asked else is_from_device
    if not (is_from_device or is_to_device):
        return func(*args, **kwargs)
    if is_from_device and is_from_host and func not in _MAY_MIX:
        raise RuntimeError(f"{func} got tensors on the device and on the host.")
    copies["to the host"] += is_from_device and (func in _WAITS or not is_to_device)
    copies["to the device"] += is_from_host
    held_args, held_kwargs = tree_map(lambda one: getattr(one, "held", one), (args, kwargs))
    result = func(*held_args, **held_kwargs | ({"device": "cpu"} if asked else {}))
    if not is_to_device:
        return result
    wrapped = tree_map(lambda one: OnDevice(one) if isinstance(one, torch.Tensor) else one, result)
    if func._schema.is_mutable or func.is_view:
        return return_and_correct_aliasing(func, args, kwargs, wrapped)
    return wrapped


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


class _FromPython(TorchFunctionMode):
    """These bypass dispatch."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and (device := kwargs.get("device")):
            return func(*args, **kwargs | {"device": None}).to(device)
        if func is torch.Tensor.new_tensor:
            return torch.tensor(args[1], dtype=args[0].dtype).to(args[0].device)
        if func is torch.Tensor.tolist:
            return args[0].cpu().tolist()
        return func(*args, **kwargs)


@contextmanager
def switched_on():
    with _FromPython(), _Factories(), torch.autograd.set_multithreading_enabled(False):
        yield
