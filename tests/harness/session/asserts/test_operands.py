"""What is kept of an assertion's operands."""

import numpy as np

from isoarch.record.secrets import Secrets
from isoarch.session.asserts import operands, scrub
from isoarch.session.asserts.contents import EVERYTHING


def kept(value):
    return operands.encoded("actual", value, EVERYTHING)[0]


def test_an_assertions_strings_are_kept_only_as_digests():
    token = "ghp_x7Kq2mZp9Lw4Rt8Yv1Bn6Cd3Fs5Hj0Ae"
    assert token.encode() not in kept({"n": 1, "key": token})
    assert kept({"n": 1, "key": token}) != kept({"n": 1, "key": token[::-1]})


def test_nothing_that_is_kept_can_confirm_a_guess_at_a_short_password(monkeypatch):
    def stored(password):
        monkeypatch.setattr(scrub, "SECRETS", secrets := Secrets({"DB_PASSWORD": password}))
        url = f"db://me:{password}@host"
        forms = [url, url.encode(), {password: 1.0, "": 2.0}, np.frombuffer(url.encode(), "u1")]
        return [secrets.in_place(kept(each)) for each in forms], secrets.in_id(f"t[{password}]")

    assert stored("hunter22") == stored("s3cret!x")


def test_a_password_that_is_a_plain_word_changes_no_digest(monkeypatch):
    before = kept("postgres")
    monkeypatch.setattr(scrub, "SECRETS", Secrets({"POSTGRES_PASSWORD": "postgres"}))
    assert kept("postgres") == before


def test_operands_past_the_limit_are_told_apart_by_their_digests(monkeypatch):
    monkeypatch.setattr(operands, "MAX_BYTES", 1000)
    x = np.arange(4096.0).reshape(64, 64)
    assert len(kept(x)) < 100
    assert kept(x) == kept(x.astype(">f8")) == kept(np.asfortranarray(x))
    assert len({*map(kept, [x, x.T, x.ravel(), x.view("i8"), np.where(x == 4095, 0, x)])}) == 5
