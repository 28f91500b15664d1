"""Tracing a jaxpr or a JAX function, one equation at a time, inside its calls and loops too."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

from isoarch.capture import probe_jax
from isoarch.capture.jax_objects import has_names
from isoarch.capture.prober import StepContext
from isoarch.capture.trace import (
    ARGUMENT,
    COMPILED,
    CONSTANT,
    RESULT,
    STRUCTURE,
    WRITTEN,
    Tape,
    place,
)

_CALLS = re.compile(r"p?jit|(closed|core)_call|custom_[jv][vj]p_call(_jaxpr)?|remat2?|checkpoint")


class _Known(NamedTuple):
    value: Any
    step: int | None
    """None for a literal."""


def owns(fn: Any, args: tuple[Any, ...]) -> bool:
    jax = sys.modules["jax"]
    leaves = jax.tree_util.tree_leaves(args)
    return type(fn).__module__.startswith("jax") or any(isinstance(x, jax.Array) for x in leaves)


def record(tape: Tape, fn: Any, args: tuple[Any, ...]) -> None:
    jax = sys.modules["jax"]
    (jaxpr, shapes), traced = ((fn, ()), args) if hasattr(fn, "eqns") else _jaxpr_of(jax, fn, args)
    walk = _Walk(tape, jax)
    leaves = jax.tree_util.tree_leaves(traced)
    wanted = len(getattr(jaxpr, "jaxpr", jaxpr).invars)
    if len(leaves) != wanted:
        raise TypeError(f"the jaxpr takes {wanted} arrays, and was given {len(leaves)}")
    results = walk.run(jaxpr, [walk.add(ARGUMENT, (), [leaf])[0] for leaf in leaves])
    results = walk.add(RESULT, results, [known.value for known in results])
    if has_names(jax.tree_util.tree_structure(shapes)):
        paths = [path for path, _ in jax.tree_util.tree_flatten_with_path(shapes)[0]]
        walk.add(STRUCTURE, results[:1], [list(map(jax.tree_util.keystr, paths))])
    for ref in [*leaves, *getattr(jaxpr, "consts", ())]:
        if isinstance(ref, getattr(jax, "Ref", ())):
            walk.add(WRITTEN, (), [ref])
    if hasattr(fn, "lower"):
        # XLA fuses and contracts, so the whole may differ though every part agrees.
        walk.add(COMPILED, results[:1], jax.tree_util.tree_leaves(fn(*args)))


def _jaxpr_of(jax: Any, fn: Any, args: tuple[Any, ...]) -> tuple[Any, Sequence[Any]]:
    """The jaxpr with the shapes of its results, and the arguments that it takes."""
    try:
        return jax.make_jaxpr(fn, return_shape=True)(*args), args
    except (TypeError, ValueError):
        # A shape or a static argument must stay a plain Python value.
        static = [i for i, arg in enumerate(args) if not _holds_arrays(jax, arg)]
        if not static:
            raise
    traced = [arg for i, arg in enumerate(args) if i not in static]
    return jax.make_jaxpr(fn, static_argnums=static, return_shape=True)(*args), traced


def _holds_arrays(jax: Any, argument: Any) -> bool:
    return any(hasattr(leaf, "dtype") for leaf in jax.tree_util.tree_leaves(argument))


class _Walk:
    def __init__(self, tape: Tape, jax: Any) -> None:
        self._tape, self._jax = tape, jax
        self._summarize = import_module("jax.extend.source_info_util").summarize

    def add(
        self,
        name: str,
        inputs: Sequence[_Known],
        values: Sequence[Any],
        source: str = "",
        about: StepContext | None = None,
    ) -> list[_Known]:
        plain = tuple(map(self._plain, values))
        steps = [known.step for known in inputs if known.step is not None]
        step = self._tape.add(name, steps, plain[0] if len(plain) == 1 else plain, source)
        prober = self._tape.prober
        if prober and (imposed := prober.step(step, plain, about or StepContext())):
            values = probe_jax.replaced(values, imposed)
        return [_Known(value, step) for value in values]

    def run(self, closed: Any, arguments: Sequence[_Known]) -> list[_Known]:
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = [self.add(CONSTANT, (), [c])[0] for c in getattr(closed, "consts", ())]
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(atom: Any) -> _Known:
            return _Known(atom.val, None) if hasattr(atom, "val") else known[atom]

        for eqn in jaxpr.eqns:
            results = self._equation(eqn, [read(atom) for atom in eqn.invars])
            known.update(zip(eqn.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _plain(self, value: Any) -> Any:
        if hasattr(self._jax, "Ref") and isinstance(value, self._jax.Ref):
            value = value[...]
        return self._jax.random.key_data(value) if self._is_key(value) else value

    def _is_key(self, value: Any) -> bool:
        dtypes = self._jax.dtypes
        return hasattr(value, "dtype") and bool(dtypes.issubdtype(value.dtype, dtypes.prng_key))

    def _equation(self, eqn: Any, inputs: list[_Known]) -> list[_Known]:
        name, params = eqn.primitive.name, eqn.params
        body = params.get("jaxpr") or params.get("call_jaxpr") or params.get("fun_jaxpr")
        if _CALLS.fullmatch(name) and body is not None:
            return self.run(body, inputs)
        if name == "cond":
            return self.run(params["branches"][int(inputs[0].value)], inputs[1:])
        if name == "while" and not params["cond_jaxpr"].out_avals[0].shape:
            return self._while(params, inputs)
        if name == "scan" and params["length"] and "num_carry" in params:
            return self._scan(params, inputs)
        bound = eqn.primitive.get_bind_params(params)
        functions, options = bound if isinstance(bound, tuple) else ((), bound)
        with eqn.ctx.manager:
            result = eqn.primitive.bind(*functions, *(known.value for known in inputs), **options)
        found = re.match(r"(.+?):(\d+)", self._summarize(eqn.source_info))
        source = place(found[1], found[2]) if found else ""
        values, bind = (
            [known.value for known in inputs],
            functools.partial(eqn.primitive.bind, *functions),
        )
        about = probe_jax.operation(eqn, values, bind, options) if self._tape.prober else None
        results = result if eqn.primitive.multiple_results else [result]
        return self.add(name, inputs, results, source, about)

    def _while(self, params: Any, inputs: list[_Known]) -> list[_Known]:
        first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        carry = inputs[second:]
        while self.run(params["cond_jaxpr"], [*inputs[:first], *carry])[0].value:
            carry = self.run(params["body_jaxpr"], [*inputs[first:second], *carry])
        return carry

    def _scan(self, params: Any, inputs: list[_Known]) -> list[_Known]:
        fixed, carried = params["num_consts"], params["num_carry"]
        carry, rows = inputs[fixed : fixed + carried], {}
        for index in sorted(range(params["length"]), reverse=params["reverse"]):
            slices = [_Known(xs.value[index], xs.step) for xs in inputs[fixed + carried :]]
            results = self.run(params["jaxpr"], [*inputs[:fixed], *carry, *slices])
            carry, rows[index] = results[:carried], results[carried:]
        for column in zip(*(rows[index] for index in sorted(rows)), strict=True):
            stacked = self._jax.numpy.stack([known.value for known in column])
            carry = [*carry, *self.add("stack", column, [stacked])]
        return carry
