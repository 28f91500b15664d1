"""Python code that a graph calls is known by what it does, and not by its name."""

import functools
import os
import types

import numpy as np
import pytest

import isoarch
from isoarch.capture.objects import digest_of
from tests.harness.support.graphs import assert_told_apart, assert_undecided


def defined(source, **names):
    scope = {"__name__": "user", **names}
    exec(source, scope)
    return scope["f"]


def module_with(k):
    module = types.ModuleType("settings")
    module.K = k
    return module


FUNCTIONS = {
    "body": lambda k: defined(f"def f(x): return x * {k}"),
    "global": lambda k: defined("def f(x): return x * K", K=k),
    "callee": lambda k: defined(f"def g(x): return x * {k}\ndef f(x): return g(x)"),
    "default": lambda k: defined("def f(x, k=K): return x * k", K=k),
    "closure": lambda k: lambda x: x * k,
    "module": lambda k: defined("def f(x): return x * settings.K", settings=module_with(k)),
    "class": lambda k: defined(f"class C:\n k = {k}\ndef f(x): return x * C.k"),
    "table": lambda k: defined("def f(x): return x * T['k'][0]", T={"k": [k]}),
    "partial": lambda k: defined("def f(x): return g(x)", g=functools.partial(pow, exp=k)),
    "disguised": lambda k: functools.wraps(np.sin)(lambda x: x * k),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_known_by_all_that_it_reaches(name):
    digests = [digest_of(FUNCTIONS[name](k)) for k in (2, 2, 3)]
    assert None not in digests
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    "body", ["os.environ['K']", "open('k').read()", "eval('K')", "next(it)", "np.load('k')"]
)
def test_a_function_that_reads_the_outside_world_has_no_digest(body):
    assert digest_of(defined(f"def f(): return {body}", os=os, np=np, it=(k for k in [1]))) is None


def test_comments_and_places_do_not_count_but_each_lambda_of_a_line_does():
    def first(x):
        return x + 1

    def second(x: int):
        """Says more."""
        return x + 1  # and more

    one, two = (lambda x: x + 1), (lambda x: x + 2)
    assert digest_of(first) == digest_of(second)
    assert digest_of(lambda x: x + 1) == digest_of(one) != digest_of(two)


def test_code_that_no_longer_matches_its_file_is_known_by_what_runs():
    def original(x):
        return x + 1

    code = original.__code__.replace(co_consts=(None, 1000))
    assert digest_of(types.FunctionType(code, globals())) != digest_of(original)


def calling(torch, function):
    graph = torch.fx.Graph()
    graph.output(graph.call_function(function, (graph.placeholder("x"),)))
    return torch.fx.GraphModule(torch.nn.Module(), graph)


def test_fx_compares_the_code_of_a_named_function_and_its_text_cannot(torch):
    assert_told_apart(lambda k: calling(torch, FUNCTIONS["body"](k)), 1, 1000)
    module = calling(torch, FUNCTIONS["body"](1))
    assert_undecided(module.code)
    assert_undecided(str(module.graph))


def test_fx_compares_the_code_of_a_leaf_layer(torch):
    def make(k):
        source = f"class f(torch.nn.Module):\n def forward(self, x): return x * {k}"
        graph = torch.fx.Graph()
        graph.output(graph.call_module("leaf", (graph.placeholder("x"),)))
        return torch.fx.GraphModule({"leaf": defined(source, torch=torch)()}, graph)

    assert_told_apart(make, 2, 3)


@pytest.mark.parametrize("form", ["fx", "torchscript"])
def test_a_custom_operator_written_in_python_is_known_by_its_code(torch, form):
    def capture(k):
        op = torch.library.custom_op(
            f"mine::{form}", lambda x: x * k, mutates_args=(), schema="(Tensor x) -> Tensor"
        )
        live = (
            calling(torch, op._opoverload)
            if form == "fx"
            else torch.jit.trace(lambda x: op(x), torch.ones(2))
        )
        return isoarch.graph_hash(live)

    assert capture(2) == capture(2) != capture(3)
