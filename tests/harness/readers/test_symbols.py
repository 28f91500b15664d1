"""Demangling, and the names by which a user may ask for a function."""

import pytest

from isoarch.readers.symbols import demangled, is_called, shown

INDEX = (
    "_ZN81_$LT$alloc..vec..Vec$LT$T$C$A$GT$$u20$as$u20$core..ops..index..Index$LT$I$GT$$GT$"
    "5index17h93ade255e7cbcab8E"
)
PUSH = "_ZNSt6vectorIiSaIiEE17_M_realloc_insertIJRKiEEEvN9__gnu_cxx17__normal_iteratorIPiS1_EEDpOT_"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN3idx5widenEc", "idx::widen(char)"),
        ("_ZN1r5total17h4eca19788c49ad61E", "r::total"),
        (INDEX, "<alloc::vec::Vec<T,A> as core::ops::index::Index<I>>::index"),
        ("_RNvNtCsgEmfK2I1SDS_4core9panicking5panic", "core::panicking::panic"),
        ("main", "main"),
        ("_Zero", "_Zero"),
    ],
)
def test_a_symbol_reads_as_in_its_source(symbol, name):
    assert demangled(symbol) == name


def test_a_long_name_loses_the_arguments_of_its_templates():
    assert shown(PUSH).startswith("void std::vector<…>::_M_realloc_insert<…>(")


@pytest.mark.parametrize(
    ("symbol", "right", "wrong"),
    [
        ("_ZN3idx5widenEc", ["widen", "idx::widen", "idx::widen(char)"], ["iden", "idx", "char"]),
        ("_ZNK1S3getEv", ["get", "S::get", "@_ZNK1S3getEv"], ["S"]),
        (PUSH, ["_M_realloc_insert", "std::vector::_M_realloc_insert"], ["vector", "int"]),
        (INDEX, ["index"], ["Index"]),
        ("sum", ["sum", "@sum"], ["um"]),
    ],
)
def test_a_function_is_known_by_its_plain_or_mangled_name(symbol, right, wrong):
    assert [name for name in right + wrong if is_called(symbol, name)] == right
