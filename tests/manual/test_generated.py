"""The parts of the manual that docs/generate.py writes are those of today's code."""

import runpy

import pytest

from ..harness.support import REPOSITORY
from .pages import PAGES

GENERATOR = runpy.run_path(str(REPOSITORY / "docs/generate.py"))
SHOWN = {
    part[1]: part[0]
    for page in PAGES
    for part in GENERATOR["PART"].finditer((REPOSITORY / page).read_text(encoding="utf-8"))
}


@pytest.mark.parametrize("name", sorted({*GENERATOR["PARTS"], *SHOWN}))
def test_a_generated_part_is_on_a_page_and_is_not_stale(name):
    if name == "operators":
        pytest.importorskip("torch")
    assert SHOWN[name] == GENERATOR["part"](name), "run: python docs/generate.py"
