import re

from hypothesis import given, settings
from hypothesis import strategies as st

from isoarch.store.names import Key, file_name

AWKWARD = [
    "-1",
    "+1",
    "a/b",
    "a:b",
    "a-b",
    "a_b",
    "A",
    "a",
    "",
    ".",
    "x" * 300,
    "x" * 301,
    "é",
    "e\u0301",
]
PIECES = st.lists(
    st.sampled_from([*AWKWARD, "::", "[", "]", "con", "..", ".py", "\0"]), max_size=3
).map("".join)


def assert_portable(name):
    folder, file = name.split("/")
    for part in (folder, file):
        assert len(part.encode()) <= 128
        assert re.fullmatch(r"[a-z0-9_+][a-z0-9_+.-]*(?<!\.)", part)
        assert not re.match(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", part)


def test_an_ordinary_name_is_readable():
    key = Key("tests/test_lstm.py::test_backward[float32-3]", "dx")
    assert file_name(key) == "tests.test_lstm/test_backward-float32-3.dx.golden"


def test_names_are_pinned_since_stored_goldens_depend_on_them():
    key = Key("test/test_jit.py::TestJit::test_add[A]", "Grad 1")
    assert (
        file_name(key) == "test.test_jit/testjit-test_add-a+ca97c77484a7.grad-1+59314cb00349.golden"
    )


def test_awkward_parameters_get_a_portable_file_each():
    names = [file_name(Key(f"test_a.py::test_x[{parameter}]", "v")) for parameter in AWKWARD]
    names += [file_name(Key("test_a.py::test_x", name)) for name in AWKWARD]
    assert len({name.casefold() for name in names}) == len(names)
    for name in names:
        assert_portable(name)


@settings(max_examples=60)
@given(st.lists(st.tuples(PIECES, PIECES, PIECES), min_size=10, max_size=30))
def test_no_two_values_share_a_file(parts):
    keys = {Key(f"{file}.py::t{function}", name) for file, function, name in parts}
    assert len({file_name(key) for key in keys}) == len(keys)
    for key in keys:
        assert_portable(file_name(key))
