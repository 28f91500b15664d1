"""Probes leave a program as it was, and a value that is put in becomes the donor's."""

import collections
import datetime
import decimal
import marshal
import os
import pathlib
import random
import subprocess
import sys

import numpy as np
import pytest

from isoarch.session.asserts.children import STARTUP
from isoarch.session.probes import plan as plans
from isoarch.session.probes.contrast import contrast, factor_of
from isoarch.session.probes.mending import Unknown, mended, same
from isoarch.session.probes.plan import Plan
from isoarch.session.probes.trees import Encoder

PROGRAM = '''\
"""It keeps its docstring."""
import asyncio, collections, dataclasses, enum, logging, os, sys, threading, warnings

Point = collections.namedtuple("Point", "x y")
LIMIT: int = 3


def noisy(value):
    print("worked out", value)
    return value


@dataclasses.dataclass
class Base:
    size: int = 2 ** LIMIT
    squares = [n * n for n in range(LIMIT)]

    def show(self, *rest, **named):
        self.__hidden = f"{self.size!r:>{LIMIT}} {rest=} {named}"
        return self.__hidden


class Derived(Base):
    def show(self):
        return super().show(*{1, 2}, site=1, **{"callee": 2})


async def later():
    return max(await asyncio.sleep(0, 1), await asyncio.sleep(0, 2))


def pairs():
    print((yield from {5}), (yield 1))


def work(table, lock):
    with lock, open(os.devnull) as file:
        table[noisy(0)] += noisy(len(file.read()) + id(lock) % 1)
    table[noisy(1):noisy(2)] = noisy([7])
    table[0] += 1.5
    return sorted(locals())


first, *others = table = [1, 2, 3]
thread = threading.Thread(target=work, args=(table, threading.Lock()))
thread.start()
thread.join()
match Point(1, -2):
    case Point(x=1, y=-2 | 3):
        print(Point.__module__, enum.Enum("Colour", "RED").__module__, eval("LIMIT"), __doc__)
print(Derived().show(), asyncio.run(later()), list(pairs()), work(table, threading.RLock()), table)
with os.scandir(".") as entries:
    print([entry.name for entry in entries], next(iter(()), "%s|%d" % ("a", 1)))
logging.basicConfig(format="%(filename)s:%(lineno)d %(funcName)s")
logging.warning("")
warnings.warn("from here")
try:
    next(iter([]))
except StopIteration:
    noisy(1)()
'''


@pytest.mark.parametrize(
    "changes",
    [
        {"wide": True, "between_targets": True, "test": "t", "addresses": True},
        {"wide": True, "skims": True, "allowance": 1},
        {"way": plans.BY_TURN},
        {"way": plans.BY_LIFETIME},
    ],
)
def test_a_probed_program_prints_and_fails_as_it_did(tmp_path, changes):
    (root := tmp_path / "project").mkdir()
    (root / "main.py").write_text(PROGRAM)
    plan = Plan(str(root), str(tmp_path), **changes)
    (tmp_path / plans.PLAN).write_bytes(marshal.dumps(tuple(plan)))
    told = []
    for env in ({}, {plans.VARIABLE: str(tmp_path), "PYTHONPATH": STARTUP}):
        command = [sys.executable, "main.py"]
        done = subprocess.run(command, cwd=root, env=os.environ | env, capture_output=True)
        told.append((done.returncode, done.stdout.decode(), done.stderr.decode()))
    assert plans.notes(str(tmp_path), plans.STARTED)
    assert told[0][2].endswith("'int' object is not callable\n")
    assert told[0] == told[1]


def tree_of(value):
    return marshal.loads(marshal.dumps(Encoder(lambda module: False, False, False).tree(value)))


Pair = collections.namedtuple("Pair", "a b")


@pytest.mark.parametrize(
    ("own", "donors"),
    [
        (0.0, -0.0),
        (["a", "b"], ["b", "c", "a"]),
        ({"a": [1], "b": 2}, {"b": 2, "a": [3]}),
        (Pair(1, np.float32(2)), Pair(1, np.float32(3))),
        (np.zeros((2, 3), order="F"), np.ones((2, 3))),
        (np.arange(3, dtype="i4"), np.arange(3, dtype=">i8")),
        (np.longdouble(1), np.longdouble(1) / 3),
        (np.zeros(2, "i2,f8"), np.ones(2, "i2,f8")),
        (datetime.date(2001, 2, 3), datetime.datetime(2004, 5, 6, tzinfo=datetime.UTC)),
        (decimal.Decimal(1), decimal.Decimal("0.10")),
        (pathlib.Path("/a"), pathlib.Path("/b")),
        (random.Random(1), random.Random(2)),
        (np.random.RandomState(1), np.random.RandomState(2)),
        (np.random.default_rng(1), np.random.default_rng(2)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_mended_value_is_the_donors(own, donors):
    mine, theirs = tree_of(own), tree_of(donors)
    assert not same(mine, theirs)
    assert len(set(contrast(mine, theirs))) == 2
    value = mended(own, mine, theirs)
    assert type(value) is type(donors)
    assert same(tree_of(value), theirs)


def test_a_view_is_mended_without_its_base():
    base = np.zeros(2, "u2")
    view = base.view("u1")
    assert mended(view, tree_of(view), tree_of(np.ones(4, "u1"))).all()
    assert not base.any()


def test_an_object_with_no_counterpart_is_refused():
    with pytest.raises(Unknown):
        mended([1], tree_of([1]), tree_of([object()]))


def test_a_layer_takes_the_donors_weights_and_keeps_its_gradients(torch):
    own, donors = (torch.nn.Sequential(torch.nn.Linear(2, 2)) for _ in range(2))
    mended(own, tree_of(own), tree_of(donors))
    assert torch.equal(own[0].weight, donors[0].weight)
    result = own(torch.ones(2))
    result = mended(result, tree_of(result), tree_of(torch.zeros(2)))
    result.sum().backward()
    assert not result.any()
    assert own[0].bias.grad.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("name", "given", "a", "b", "factor"),
    [
        ("astype", np.array([np.nan]), np.array([0]), np.array([-(2**63)]), "float-to-int"),
        ("astype", np.array([-1.0]), np.array([0], "u1"), np.array([255], "u1"), "float-to-int"),
        ("argmax", np.array([np.nan, 1.0]), np.int64(0), np.int64(1), ""),
        ("astype", np.array([1.0]), np.array([1], "i4"), np.array([1], "i8"), "word-size"),
        ("pack", 1, b"\1\0\0\0", b"\0\0\0\1", "byte-order"),
        ("sum", np.ones(3), 3.0, 3.0000000000000004, ""),
        ("maximum", np.zeros(1), np.array([0.0]), np.array([-0.0]), "signed-zero"),
    ],
)
def test_a_factor_is_told_only_where_the_values_show_it(name, given, a, b, factor):
    assert factor_of(name, "numpy", [tree_of(given)], tree_of(a), tree_of(b)) == factor
