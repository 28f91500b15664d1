"""A pytest plugin that gives PyTorch `cuda` tensors with no GPU, for ci/gpu-rehearsal.

PyTorch takes them for a GPU's, as it does its own fake tensors, and so chooses its CUDA routes. But
they have elements, in host memory, on which stand_in_driver.c runs the engine's CUDA kernels.
"""

import contextlib
import ctypes
import sys
import types

import pytest
import torch
from torch._dynamo.variables import builder
from torch.optim import optimizer
from torch.utils import _foreach_utils, _pytree
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

from isoarch_kernels.runtime import cuda
from isoarch_kernels.torch import backend, eager
from isoarch_kernels.torch.mode import SameBits

from .stand_in import CachingAllocator

GPU = torch.device("cuda", 0)
aten = torch.ops.aten
BETWEEN_DEVICES = (aten.copy_.default, aten._to_copy.default)


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = host.shape, host.stride(), host.storage_offset()
        made = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=GPU)
        made.host = host
        return made

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return on_the_host(op, args, kwargs or {})

    def __coerce_same_metadata_as_tangent__(self, *expected):
        return self

    def data_ptr(self):
        return self.host.data_ptr()

    def untyped_storage(self):
        return self.host.untyped_storage()

    def __format__(self, spec):
        return format(self.host, spec)

    def tolist(self):
        return self.host.tolist()


def on_the_host(op, args, kwargs):
    given = [x for x in _pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    wanted = kwargs.get("device")
    is_on_gpu = wanted.type == "cuda" if wanted else any(isinstance(x, OnGpu) for x in given)
    if is_on_gpu and op not in BETWEEN_DEVICES and any(x.is_cpu and x.ndim for x in given):
        raise RuntimeError(f"{op}: expected all tensors to be on the same device")
    inner, options = _pytree.tree_map_only(OnGpu, lambda x: x.host, (args, kwargs))
    result = op(
        *inner, **options | ({"device": torch.device("cpu")} if wanted and is_on_gpu else {})
    )
    if not is_on_gpu:
        return result
    if op is aten.copy_.default:
        return args[0]
    wrapped = _pytree.tree_map_only(torch.Tensor, OnGpu, result)
    return return_and_correct_aliasing(op, args, kwargs, wrapped) if given else wrapped


class Gpu(TorchDispatchMode):
    @classmethod
    def ignore_compile_internals(cls):
        return True

    @torch._disable_dynamo
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return on_the_host(op, args, kwargs or {})


def with_a_gpu(function):
    def make(*args, **kwargs):
        with contextlib.nullcontext() if torch._C._len_torch_dispatch_stack() else Gpu():
            return function(*args, **kwargs)

    return make


def pytest_configure():
    torch._C._ensureCUDADeviceGuardSet()
    # As many as that guard claims. The stand-in driver must be in LD_PRELOAD.
    ctypes.c_int.in_dll(ctypes.CDLL(None), "pytorch_devices").value = 8
    torch.autograd.set_multithreading_enabled(False)
    # Otherwise `torch.tensor(…, device="cuda")` makes its tensor before a mode can see it.
    torch._C._set_only_lift_cpu_tensors(True)
    # Otherwise `model.to("cuda")` assigns to `.data`, which would lose `host`.
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    for known in (optimizer._foreach_supported_types, _foreach_utils._foreach_supported_types):
        known.append(OnGpu)
    cache = CachingAllocator(cuda.gpu("cuda").driver)
    vars(torch.cuda).update(
        _lazy_init=lambda: None,
        # PyTorch's own code would go on to ask for a GPU's generator and its properties.
        is_available=lambda: not sys._getframe(1).f_globals["__name__"].startswith("torch."),
        is_current_stream_capturing=lambda: False,
        current_stream=lambda device=None: types.SimpleNamespace(cuda_stream=0),
        caching_allocator_alloc=cache.caching_allocator_alloc,
        caching_allocator_delete=cache.caching_allocator_delete,
    )
    # The engine makes its results with every mode off.
    eager._execute = with_a_gpu(eager._execute)
    backend._Compiled._run = with_a_gpu(backend._Compiled._run)
    # torch.compile is to take them for plain tensors.
    wrap, subclass = builder.VariableBuilder._wrap, builder.infer_subclass_type
    builder.infer_subclass_type = lambda x: None if type(x) is OnGpu else subclass(x)
    builder.VariableBuilder._wrap = lambda self, x: (
        self.wrap_tensor(x) if type(x) is OnGpu else wrap(self, x)
    )
    dispatch = SameBits.__torch_dispatch__

    @torch._disable_dynamo
    def taking_ours(self, op, types, args=(), kwargs=None):
        return dispatch(self, op, tuple(x for x in types if x is not OnGpu), args, kwargs)

    SameBits.__torch_dispatch__ = taking_ours


@pytest.fixture(autouse=True)
def stand_in_tensors():
    with Gpu():
        yield
