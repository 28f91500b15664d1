"""Fuzzes one reader, and all that follows it, with atheris.

    python fuzz/fuzz_readers.py FORMAT WORK_FOLDER [SEED_FOLDER…] -max_total_time=60

FORMAT is a format's name, or "golden". libFuzzer adds to the first folder, and takes its other
options as usual. Input must be refused with an InputError, or else its golden and canonical
text must read back as the same graph.
"""

import pkgutil
import sys
from importlib import import_module

import atheris

with atheris.instrument_imports(include=["isoarch"]):
    from isoarch.comparison.around import compare_around
    from isoarch.comparison.canonical import canonical_text, golden_text
    from isoarch.comparison.graphs import compare_documents
    from isoarch.errors import InputError
    from isoarch.readers import read
    from isoarch.readers.table import formats

    # Some readers import their parsers only when they are used.
    for module in pkgutil.walk_packages(
        import_module("isoarch.readers").__path__, "isoarch.readers."
    ):
        import_module(module.name)
    NAMES = ["golden", *(format.dialect.name for format in formats())]


class Check:
    def __init__(self, name):
        self.format = None if name == "golden" else name
        self.previous = None

    def __call__(self, data):
        try:
            document = read(data, "input", self.format)
        except InputError:
            return
        golden = read(golden_text(document).encode(), "golden")
        assert compare_documents(golden, document, ignore_hidden=True).verdict == "identical"
        assert compare_around(document, document).verdict == "identical"
        text = canonical_text(document)
        canonical = read(text.encode(), "canonical")
        assert canonical_text(canonical) == text
        assert compare_documents(document, canonical, ignore_hidden=True).verdict.within(
            "reordered"
        )
        # Successive inputs are mostly near misses of each other, which exercises the diff.
        if self.previous:
            other, other_text = self.previous
            comparison = compare_documents(other, document, ignore_hidden=True)
            same = comparison.verdict.within("reordered")
            assert same == (text == other_text)
            assert same or comparison.changes
        self.previous = document, text


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in NAMES:
        sys.exit(f"{__doc__}\nThe formats are {', '.join(NAMES)}.")
    defaults = ["-timeout=10", "-max_len=4096"]
    atheris.Setup([sys.argv[0], *defaults, *sys.argv[2:]], Check(sys.argv[1]))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
