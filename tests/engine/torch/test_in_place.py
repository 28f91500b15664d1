"""An update of part of a tensor touches nothing else, and is otherwise like the copying form."""

import numpy as np
import pytest
import torch

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt
from isoarch_kernels.core.dtypes import FLOAT32, INT64
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.primitives import dispatch, formulas
from isoarch_kernels.runtime.specialize import Built, Spec, Specializer
from isoarch_kernels.schedule.in_place import Update
from tests.engine.torch.support import compiled, digest

ROWS = torch.tensor([7, 2, 7])
UPDATES = {
    "index_copy_": lambda x, rows, new: x.index_copy_(0, rows, new),
    "index_add_": lambda x, rows, new: x.index_add_(0, rows, new, alpha=3),
    "index_put_": lambda x, rows, new: x.index_put_((rows,), new),
    "accumulate": lambda x, rows, new: x.index_put_((rows,), new, True),
    "scatter_": lambda x, rows, new: x.scatter_(0, rows[:, None].expand(new.shape), new),
    "scatter_add_": lambda x, rows, new: x.scatter_add_(0, rows[:, None].expand(new.shape), new),
}
LAYOUTS = {
    "dense": lambda x: x,
    "turned": lambda x: x.t().contiguous().t(),
    "gaps": lambda x: x.repeat(1, 3)[:, 1:11:2].copy_(x),
}


def marked(dtype=torch.float32):
    """Its first row is of NaNs with a payload, which any pass of the engine would clear."""
    x = (torch.arange(640.0).reshape(128, 5) / 7 - 3).to(dtype)
    x[0].view(torch.uint8).fill_(255)
    return x


def bits(x):
    return x.contiguous().view(torch.uint8).tolist()


def new_rows(dtype=torch.float32):
    return (
        torch.tensor([[0.3, -0.0, 1e-40, torch.inf, -torch.nan]] * 3).mul(ROWS[:, None]).to(dtype)
    )


@pytest.mark.parametrize(
    ("name", "dtype", "layout"),
    [
        *((name, torch.float32, "dense") for name in UPDATES),
        *((name, torch.bfloat16, "dense") for name in ("index_copy_", "index_add_")),
        *(("index_copy_", torch.float32, layout) for layout in ("turned", "gaps")),
    ],
)
def test_only_the_places_of_a_good_index_are_written(name, dtype, layout):
    update, new, before = UPDATES[name], new_rows(dtype), marked(dtype)
    with ikt.same_bits(device="reference"):
        expected = update(before.clone(), ROWS, new)
    # The second call is a replay.
    for _ in range(2):
        x = LAYOUTS[layout](marked(dtype))
        with ikt.same_bits():
            with pytest.raises((IndexError, RuntimeError), match="128"):
                update(x, torch.tensor([7, 2, 128]), new)
            assert bits(x) == bits(before)
            version = x._version
            assert update(x, ROWS, new) is x
        assert x._version > version
        assert bits(x) == bits(before[:1]) + bits(expected[1:])


@pytest.mark.parametrize("name", ["index_add_", "accumulate", "scatter_add_"])
def test_a_narrow_float_is_rounded_once_however_often_its_place_is_named(name):
    x, rows = torch.full((1024, 2), 256.0, dtype=torch.bfloat16), torch.tensor([9, 2, 9, 9, 0, 9])
    new = torch.full((6, 2), 0.25, dtype=torch.bfloat16) + torch.tensor([0, 0.25]).bfloat16()
    expected = UPDATES[name](x.float(), rows, new.float()).bfloat16()
    with ikt.same_bits(device="reference"):
        assert torch.equal(UPDATES[name](x, rows, new), expected)


def test_a_source_among_the_targets_elements_is_read_before_any_is_written():
    for _ in range(2):
        whole = torch.arange(32.0).reshape(4, 8)
        x, rows = whole[:, ::2], torch.tensor([1, 2, 3])
        expected = x.index_copy(0, rows, x[:3].clone())
        with ikt.same_bits():
            x.index_copy_(0, rows, x[:3])
        assert torch.equal(x, expected)


def test_autograd_sees_the_update():
    def gradients():
        leaf, new = torch.ones(16, 5, requires_grad=True), torch.ones(2, 5, requires_grad=True)
        x = leaf * 2
        stale = (x * x).sum()
        x.index_copy_(0, ROWS[:2], new)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            stale.backward()
        return digest(torch.autograd.grad((x * x).sum(), (leaf, new)))

    expected = gradients()
    with ikt.same_bits():
        assert gradients() == expected


def test_a_compiled_graph_updates_its_cache_in_place_unless_it_needs_the_old_values():
    def step(cache, kept, rows, new):
        old = kept.clone()
        cache.index_copy_(0, rows, new)
        kept.index_copy_(0, rows, new)
        return cache, cache.clone(), cache[1:] * 2, old

    run, new = compiled(step), new_rows()
    with ikt.same_bits(device="reference"):
        expected = step(marked(), marked(), ROWS, new)
    for _ in range(2):
        cache, kept = marked(), marked()
        with ikt.same_bits():
            with pytest.raises(IndexError, match="128"):
                run(cache, kept, torch.tensor([7, 2, 128]), new)
            assert bits(cache) == bits(kept) == bits(marked())
            results = run(cache, kept, ROWS, new)
        assert results[0] is cache and cache._version > 0
        assert results[1].data_ptr() != cache.data_ptr()
        assert bits(cache[0]) == bits(marked()[0])
        assert [bits(x[1:]) for x in (kept, *results)] == [bits(x[1:]) for x in (cache, *expected)]


@pytest.mark.parametrize("count", [3, 300])
def test_a_gpus_scatter_in_place_stops_at_any_bad_index(count):
    def build(kinds, _):
        builder = dispatch.builder()
        inputs = x, rows, columns, new = [builder.input(kind) for kind in kinds]
        result = formulas.Selection(x.shape, {0: rows, 1: columns}).write(x, new, True)
        return Built(builder.finish(inputs, [result]), "cuda-simulated", updates=[Update(0, 0)])

    kinds = [Type(FLOAT32, (8, 4)), *[Type(INT64, (count,))] * 2, Type(FLOAT32, (count,))]
    executable = Specializer(build).get([Spec(*kind) for kind in kinds])
    assert executable.in_place == {0: 0}
    x, new = ik.to_device(np.ones((8, 4), np.float32), "cuda-simulated"), np.arange(count)

    def launch(*indices):
        rest = [ik.to_device(y, "cuda-simulated") for y in (*indices, new.astype(np.float32))]
        executable.launch(tuple(y.memory.address for y in (x, *rest, x)))

    for indices in ((new + 6, new % 4), (new % 8, new + 2)):
        with pytest.raises(IndexError):
            launch(*indices)
    launch(new % 8, new % 4)
    expected = np.ones((8, 4), np.float32)
    np.add.at(expected, (new % 8, new % 4), new)
    assert np.array_equal(x.stored(), expected)
