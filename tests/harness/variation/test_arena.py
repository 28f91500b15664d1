"""The allocator that experiments use, in a program that makes a set after another has died."""

import os
import subprocess

import pytest

from isoarch import shims
from tests.harness.support.causes import needs_compilers

pytestmark = needs_compilers
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
enum { COUNT = 10 };
static int by_address(const void *a, const void *b) { return *(char **)a < *(char **)b ? -1 : 1; }
int main(void) {
    char *blocks[COUNT];
    for (int i = 0; i < COUNT; i++) blocks[i] = malloc(40);
    qsort(blocks, COUNT, sizeof *blocks, by_address);
    size_t last = (size_t)blocks[COUNT - 1];
    for (int i = 0; i < COUNT; i++) free(blocks[i]);
    for (int i = 0; i < COUNT; i++) *(blocks[i] = malloc(40)) = 'a' + i;
    printf("%s ", (size_t)blocks[0] == last ? "reused" : "new");
    qsort(blocks, COUNT, sizeof *blocks, by_address);
    for (int i = 0; i < COUNT; i++) putchar(*blocks[i]);
}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arena")
    subprocess.run(["cc", *shims.arguments("arena", folder / "arena.so")], check=True)
    subprocess.run(["cc", "-xc", "-o", folder / "sets", "-"], input=PROGRAM.encode(), check=True)

    def run(level):
        env = os.environ | {"LD_PRELOAD": str(folder / "arena.so"), "ISOARCH_HEAP": str(level)}
        return subprocess.check_output([folder / "sets"], env=env, text=True).split()

    return run


def test_a_set_does_not_inherit_the_order_of_a_dead_one(run):
    assert len({run(level)[1] for level in range(4)}) == 4


def test_the_block_that_was_freed_last_comes_back_first_in_every_heap(run):
    assert {run(level)[0] for level in range(4)} == {"reused"}
