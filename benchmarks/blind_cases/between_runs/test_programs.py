import pytest


@pytest.fixture
def output_of(target):
    def build_and_run(source, *flags):
        return target.run([target.compile([source], flags=flags)]).stdout

    return build_and_run


def test_spill_slots(golden, output_of):
    golden.text(output_of("spill_slots.cpp"))


def test_record_checksum(golden, output_of):
    golden.text(output_of("record_checksum.c", "-O2"))


def test_parse_options(golden, output_of):
    golden.text(output_of("parse_options.c", "-O0"))


def test_peeled_dot(golden, output_of):
    golden.text(output_of("peeled_dot.c", "-O1"))


def test_normalise_frame(golden, output_of):
    golden.text(output_of("normalise_frame.c", "-O1"))


def test_merge_shards(golden, output_of):
    golden.text(output_of("merge_shards.c", "-O1", "-pthread"))


def test_sort_symbols(golden, output_of):
    golden.text(output_of("sort_symbols.c", "-O2"))
