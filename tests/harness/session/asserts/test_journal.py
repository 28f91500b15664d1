"""Large operands that repeat are kept once, and nothing is lost by that."""

import random

import numpy as np
import pytest

from isoarch.errors import InputError
from isoarch.record.values import Check
from isoarch.session.asserts import journal
from isoarch.session.asserts.contents import EVERYTHING
from isoarch.store import assertions
from isoarch.store.assertions import calls_in, compare

PLACE = "test_a.py:1"


def recorded(calls):
    book = journal.Journal()
    for call in calls:
        book.begin(PLACE)
        for role, value in zip(("actual", "desired"), call, strict=False):
            book.keep(PLACE, role, value, EVERYTHING)
    return b"".join(book.own.take()[PLACE].pieces)


@pytest.mark.parametrize("seed", range(5))
def test_each_array_reads_back_as_it_was_when_it_was_handed_over(seed):
    choose, handed = random.Random(seed), []
    x = np.zeros((64, 128))
    square = x[:, :64].copy()
    views = [x, x.T, x[:, ::2], x.view("i8"), square, square.T, x[0], square.view(">f8")]

    def calls():
        for _ in range(200):
            if choose.random() < 0.3:
                choose.choice([x, square]).flat[choose.choice([0, 1, -1])] = choose.choice(
                    [0.0, -0.0, 1.0, np.nan]
                )
            call = choose.choices(views, k=2)
            little = (each.astype(each.dtype.newbyteorder("<")) for each in call)
            handed.append([(a.dtype.name, a.shape, a.tobytes()) for a in little])
            yield call

    data = recorded(calls())
    read = [[(leaf.dtype, leaf.shape, content) for leaf, content in c] for c in calls_in(data)]
    assert read == handed


def test_a_repeated_array_takes_its_room_once():
    x = np.arange(10_000.0)
    assert x.nbytes < len(recorded([(x, x.copy())] * 50)) < 1.1 * x.nbytes


@pytest.mark.parametrize("limit", [journal.MAX_BYTES, 100_000])
@pytest.mark.parametrize("order", "CF")
def test_one_element_of_any_call_among_repeats_is_a_difference(monkeypatch, limit, order):
    monkeypatch.setattr(journal, "MAX_BYTES", limit)

    def changed_in(number, order):
        x = np.zeros((64, 64), order=order)
        for each in range(8):
            x[-1, -2] = each == number
            yield x, x

    plain = recorded(changed_in(None, "C"))
    assert recorded(changed_in(None, order)) == plain
    others = {recorded(changed_in(number, order)) for number in range(8)}
    assert len(others) == 8
    assert not any(compare(plain, other, Check()).passed for other in others)


@pytest.mark.parametrize("offset", [b"40", b"99999"])
def test_a_repeat_of_bytes_that_are_not_there_is_refused(offset):
    with pytest.raises(InputError, match="damaged"):
        list(calls_in(b"=" + offset + b' float64 8 4, "actual"\n\n'))


def test_repeats_cannot_swell_past_the_limit_of_a_value(monkeypatch):
    x = np.zeros(4096)
    monkeypatch.setattr(assertions, "MAX_VALUE_BYTES", 10 * x.nbytes)
    with pytest.raises(InputError, match="damaged"):
        list(calls_in(recorded([(x,)] * 12)))
