"""What is kept of an assertion's operands."""

import numpy as np

from isoarch.session.asserts import operands
from isoarch.session.asserts.contents import EVERYTHING


def kept(value):
    return operands.encoded("actual", value, EVERYTHING)[0]


def test_an_assertions_strings_are_kept_only_as_digests():
    token = "ghp_x7Kq2mZp9Lw4Rt8Yv1Bn6Cd3Fs5Hj0Ae"
    assert token.encode() not in kept({"n": 1, "key": token})
    assert kept({"n": 1, "key": token}) != kept({"n": 1, "key": token[::-1]})


def test_operands_past_the_limit_are_told_apart_by_their_digests(monkeypatch):
    monkeypatch.setattr(operands, "MAX_BYTES", 1000)
    x = np.arange(4096.0).reshape(64, 64)
    assert len(kept(x)) < 100
    assert kept(x) == kept(x.astype(">f8")) == kept(np.asfortranarray(x))
    assert len({*map(kept, [x, x.T, x.ravel(), x.view("i8"), np.where(x == 4095, 0, x)])}) == 5
