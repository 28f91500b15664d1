"""PyTorch's own OpInfo table as a conformance test, gradients included.

    python -m tests.engine.torch.opinfo [--device DEVICE] [--samples N] [--compiled] [NAME]...

An entry matches if all its samples do, in values, dtypes, strides and versions: as they are, with
their axes in another order in memory, and in place. So must its errors.
Exits with 1 if any entry is wrong.
"""

import argparse
import collections
import functools
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt

# The absolute tolerance is a fraction of the result's largest finite magnitude, or of 1.
RTOL, ATOL = 1e-4, 3e-5
ENTRIES = {op.full_name: op for op in op_db if torch.float32 in op.supported_dtypes("cpu")}
# These run on CUDA alone, so PyTorch itself has no answer here.
CUDA_ONLY = [name for name in ENTRIES if name.startswith("jiterator")]
# Their values are whatever the memory held.
UNINITIALISED = ("empty", "new_empty", "resize_")
# Their values depend on the order in memory.
BY_STORAGE = ("as_strided", "resize_")
# For operands out of row-major order, PyTorch's strides follow the kernel that it chooses, by size
# or by release. The engine keeps the operands' order.
OTHER_STRIDES = ("nn.functional.conv_transpose3d", "ldexp")
# A singular vector or an eigenvector is defined only up to its sign.
UP_TO_SIGNS = ("svd", "linalg.svd", "linalg.eigh", "svd_lowrank", "pca_lowrank")
# Whether PyTorch fills their new result in place, and so raises its version, depends on the mode.
FILLED_IN_PLACE = ("linalg.matrix_rank", "nn.functional.linear_cross_entropy.chunked")
BY_RANK = ("sort", "argsort", "topk", "kthvalue", "mode")
# Their saved statistics stay in float32. PyTorch rounds them on some devices.
NORMS = ("native_group_norm", "native_layer_norm", "native_batch_norm", "_native_batch_norm_legit")


class NoticeRandom(TorchDispatchMode):
    is_random = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        before = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in op.tags else None
        result = op(*args, **(kwargs or {}))
        self.is_random |= before is not None and not torch.equal(before, torch.get_rng_state())
        return result


def copied(x):
    """With its own storage, of which it is the same view."""
    if not torch.is_tensor(x) or x.layout != torch.strided:
        return x
    copy = (
        x.detach()
        .new_empty(0)
        .set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
    )
    return copy.requires_grad_(x.requires_grad)


def seed(i, is_complex):
    return (i * 7 % 11 - 4) / 4 + (1j * (i * 3 % 5 - 2) if is_complex else 0)


def evaluate(op, given, wrap=lambda function: function, gradients=True):
    """The results, the arguments as they are afterwards, and their gradients."""
    first, args, kwargs = given
    results = pytree.tree_leaves(wrap(op)(first, *args, **kwargs))
    inputs = [x for x in pytree.tree_leaves(given) if torch.is_tensor(x)]
    outputs = [x for x in results if torch.is_tensor(x) and x.requires_grad]
    variables = [x for x in inputs if x.requires_grad]
    if not (gradients and outputs and variables):
        return results + inputs
    seeds = [
        torch.tensor([seed(i, x.is_complex()) for i in range(x.numel())]).to(x.dtype).view(x.shape)
        for x in outputs
    ]
    return [*results, *inputs, *torch.autograd.grad(outputs, variables, seeds, allow_unused=True)]


def is_inexact(x):
    return torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())


def largest(x):
    return float(x.detach().abs().nan_to_num(0, 0).max()) if is_inexact(x) and x.numel() else 0


def assert_close(got, expected, values, least_scale=1):
    for i, (a, b) in enumerate(zip(got, expected, strict=True)):
        if not torch.is_tensor(b) or not torch.is_tensor(a):
            assert (a is b is None) or not values or a == b, f"result {i}: {a} is not {b}"
            continue
        assert (a.shape, a.dtype) == (b.shape, b.dtype), (
            f"result {i}: {a.shape} {a.dtype}, {b.shape}"
        )
        if values:
            limits = {"rtol": 0, "atol": 0}
            if is_inexact(b) and b.numel():
                unit = 1 if b.itemsize > 2 else 100
                limits = {"rtol": RTOL * unit, "atol": ATOL * unit * max(largest(b), least_scale)}
            torch.testing.assert_close(
                a, b, equal_nan=True, **limits, msg=lambda m, i=i: f"result {i}: {m}"
            )


def turned(x):
    """With its second axis innermost in memory, as in `channels_last`; a matrix, transposed."""
    if not torch.is_tensor(x) or x.layout != torch.strided or x.ndim < 2:
        return x
    axis = min(1, x.ndim - 2)
    copy = x.detach().movedim(axis, -1).contiguous().movedim(-1, axis)
    return copy.requires_grad_(x.requires_grad)


def detached(x):
    return x.detach() if torch.is_tensor(x) else x


def facts(x, has_strides):
    """What a program can see of a tensor besides its values."""
    if not torch.is_tensor(x) or x.layout != torch.strided:
        return None
    strides = [step for n, step in zip(x.shape, x.stride(), strict=True) if n > 1 and x.numel()]
    return {
        "strides": has_strides and strides,
        "written": x._version > 0,
        "requires_grad": x.requires_grad,
    }


def without_signs(op, *args, **kwargs):
    """The values, and the matrix that each value's vectors make, which their signs don't change."""
    results = op(*args, **kwargs)
    values, *sides = results if len(results) == 2 else (results[1], results[0], results[2])
    if op.name == "linalg.svd":
        sides[1] = sides[1].mT
    left, right = (x[..., : values.size(-1)] for x in (sides[0], sides[-1]))
    layouts = torch.tensor(
        [
            step
            for x in results
            for n, step in zip(x.shape, x.stride(), strict=True)
            if n > 1 and x.numel()
        ]
    )
    return (
        values,
        (left.unsqueeze(-2) * right.unsqueeze(-3)).contiguous(),
        *(x.detach().mT @ x.detach() for x in sides),
        layouts,
    )


def check_sample(name, sample, device):
    op, given = ENTRIES[name], (sample.input, sample.args, sample.kwargs)
    if name in UP_TO_SIGNS:
        check_call(name, functools.partial(without_signs, op), given, device)
        return
    check_call(name, op, given, device)
    leaves = pytree.tree_leaves(given)
    if any(turned(x) is not x for x in leaves) and not name.startswith(BY_STORAGE):
        other = pytree.tree_map(turned, given)
        # Some of PyTorch's kernels take only certain layouts. The engine's take any.
        if not raised(lambda: evaluate(op, pytree.tree_map(copied, other))):
            check_call(name, op, other, device, has_strides=name not in OTHER_STRIDES)
    # `addbmm_` resizes its target, which PyTorch forbids once an interpreter has read the tensor.
    if op.inplace_variant and not (name == "addbmm" and sample.broadcasts_input):
        plain = pytree.tree_map(detached, given)
        if not check_error(op.inplace_variant, plain, device):
            check_call(name, op.inplace_variant, plain, device)


def raised(function):
    try:
        function()
    except ik.UnsupportedError:
        raise
    except Exception as error:
        return error
    return None


def check_error(op, given, device):
    """A handler for PyTorch's error must catch ours."""
    ours, theirs = (pytree.tree_map(copied, given) for _ in range(2))
    if theirs := raised(functools.partial(op, theirs[0], *theirs[1], **theirs[2])):
        with ikt.same_bits(device):
            ours = raised(functools.partial(op, ours[0], *ours[1], **ours[2]))
        assert isinstance(ours, type(theirs)), f"{ours!r} is not {theirs!r}"
    return theirs is not None


def check_wrong_call(name, sample, device):
    check_error(ENTRIES[name], (sample.input, sample.args, sample.kwargs), device)


def check_call(name, op, given, device, has_strides=True):
    ours, theirs = (pytree.tree_map(copied, given) for _ in range(2))
    with ikt.same_bits(device):
        got = evaluate(op, ours)
    with NoticeRandom() as notice:
        count = len(evaluate(op, pytree.tree_map(copied, given), gradients=False))
    # With no mode at all, since PyTorch takes other routes under one.
    expected = evaluate(op, theirs)
    if name in NORMS:
        got[1:3] = [a.to(b.dtype) for a, b in zip(got[1:3], expected[1:3], strict=True)]
    for i, (a, b) in enumerate(zip(got[:count], expected[:count], strict=True)):
        a, b = facts(a, has_strides), facts(b, has_strides)
        if i == 0 and name.startswith(FILLED_IN_PLACE):
            b["written"] = a["written"]
        assert a == b, f"result {i}: {a} is not {b}"
    if name in BY_RANK and given[0].dtype is not torch.float32:
        # Coarse values tie, and PyTorch leaves the order of ties open.
        got, expected = (x[: name != "argsort"] for x in (got, expected))
        assert_close(got, expected, True)
        return
    # The random numbers are our own. test_sampling.py checks how they are distributed.
    try:
        assert_close(got, expected, not notice.is_random and not name.startswith(UNINITIALISED))
    except AssertionError:
        if not is_inexact(given[0]):
            raise
        # Where terms cancel, PyTorch's own result may be the one that is off.
        exact = evaluate(op, pytree.tree_map(widened, given))
        exact = [
            x.to(y.dtype) if torch.is_tensor(x) else x for x, y in zip(exact, expected, strict=True)
        ]
        assert_close(got, exact, True, max(1, *map(largest, exact)))


def widened(x):
    if not is_inexact(x):
        return x
    return (
        x.detach().to(torch.promote_types(x.dtype, torch.float64)).requires_grad_(x.requires_grad)
    )


def check_routes(name, sample, device):
    """Compiled, a sample has the bits that it has when run at once."""
    op, given = ENTRIES[name], (sample.input, sample.args, sample.kwargs)

    def through_the_back_end(function):
        def call(*args, **kwargs):
            leaves, structure = pytree.tree_flatten((args, kwargs))
            places = [i for i, x in enumerate(leaves) if torch.is_tensor(x)]

            def of_tensors(*inputs):
                filled = dict(enumerate(leaves)) | dict(zip(places, inputs, strict=True))
                args, kwargs = pytree.tree_unflatten(list(filled.values()), structure)
                return function(*args, **kwargs)

            torch.compiler.reset()
            return torch.compile(of_tensors, backend="isoarch")(*(leaves[i] for i in places))

        return call

    def bits(x):
        if not torch.is_tensor(x):
            return x
        x = x.detach().contiguous()
        return (
            x.dtype,
            x.shape,
            torch.where(x != x, 7, x).to(x.dtype).flatten().view(torch.uint8).numpy().tobytes(),
        )

    results = []
    for wrap in (lambda function: function, through_the_back_end):
        copy = pytree.tree_map(copied, given)
        with ikt.same_bits(device):
            torch.manual_seed(0)
            results.append(evaluate(op, copy, wrap))
    for i, (a, b) in enumerate(zip(*results, strict=True)):
        assert name.startswith(UNINITIALISED) or bits(a) == bits(b), f"result {i}: {a} is not {b}"


def samples_of(name, count=None, dtype=torch.float32):
    op = ENTRIES[name]
    torch.manual_seed(0)
    needs_grad = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    found = list(
        op.sample_inputs(
            "cpu", dtype, requires_grad=needs_grad and is_inexact(torch.empty(0, dtype=dtype))
        )
    )
    return found[:: max(len(found) // (count or len(found) or 1), 1)]


def check(name, device, count=None, dtype=torch.float32, how=check_sample):
    """ "matches", "unsupported" or "wrong", and why. Every sample is tried."""
    if name in CUDA_ONLY:
        return "not run", ""
    outcome = "matches", ""
    op = ENTRIES[name]
    tries = [(how, sample) for sample in samples_of(name, count, dtype)]
    if op.error_inputs_func and how is check_sample and dtype is torch.float32:
        tries += [(check_wrong_call, wrong.sample_input) for wrong in op.error_inputs("cpu")]
    for number, (attempt, sample) in enumerate(tries):
        try:
            attempt(name, sample, device)
        except ik.UnsupportedError as error:
            outcome = "unsupported", str(error).partition(": ")[2].partition(". ")[0]
        except Exception as error:
            return "wrong", f"sample {number}: {error!r}"[:400] + f" {sample.summary()}"[:300]
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, every entry")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--samples", type=int, help="take about this many of each entry's samples")
    parser.add_argument("--compiled", action="store_true", help="compare eager with compiled bits")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    counts, dtype = collections.Counter(), getattr(torch, options.dtype)
    how = check_routes if options.compiled else check_sample
    for name in options.names or ENTRIES:
        if dtype in ENTRIES[name].supported_dtypes("cpu"):
            outcome, reason = check(name, options.device, options.samples, dtype, how)
            counts[outcome] += 1
            print(outcome, name, reason, sep="\t", flush=True)
    print(dict(counts))
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
