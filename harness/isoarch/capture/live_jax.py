"""Captures JAX's live objects: a jaxpr, or a traced, lowered or compiled function.

A jaxpr is printed by JAX itself, from a copy in which all that its text would hide is spelled out.
"""

from __future__ import annotations

import re
import sys
from typing import Any

from isoarch.capture.bits import CALLBACKS, EXACT_MARK, OBJECT, UNKNOWN_OBJECT, array_token
from isoarch.capture.jax_objects import has_names, jax_digest, prints_whole

_MARK = "\0"
# A derivative's rules don't run when the jaxpr does, and JAX prints only their names.
_RULES = re.compile(r"jvp|fwd|bwd|out_trees|\w+_thunk|jvp_\w+|fwd_\w+")


def capture(obj: object) -> str | None:
    """A dump of the object with all its constants, or None if it is not JAX's."""
    core, stages = sys.modules.get("jax._src.core"), sys.modules.get("jax._src.stages")
    if core is None or stages is None:
        return None
    if isinstance(obj, stages.Traced):
        return _jaxpr(core, obj.jaxpr, _trees(obj))
    if isinstance(obj, core.ClosedJaxpr | core.Jaxpr):
        return _jaxpr(core, obj, "")
    if isinstance(obj, stages.Lowered):
        found = getattr(obj._lowering, "compile_args", {})
        extras = _extras(obj, "_lowering", found.get("kept_var_idx"), found.get("host_callbacks"))
        return _stablehlo(obj.compiler_ir("stablehlo"), extras)
    if isinstance(obj, stages.Compiled):
        modules, executable = obj.runtime_executable().hlo_modules(), obj._executable
        callbacks = getattr(getattr(executable, "_unloaded_executable", None), "host_callbacks", ())
        extras = _extras(obj, "_params", getattr(executable, "_kept_var_idx", None), callbacks)
        return "\n".join(_hlo(module, extras) for module in modules)
    return _compiler_ir(obj)


def _jaxpr(core: Any, jaxpr: Any, trees: str) -> str:
    def printed(suffix: str) -> str:
        copy = _Revealer(core, suffix).jaxpr(jaxpr)
        if trees:
            names = core.Primitive("structure")
            copy.eqns.append(core.new_jaxpr_eqn([], [], names, {"of": trees}, core.no_effects))
        return f"{_print(copy)}\n{EXACT_MARK}\n"

    text = printed("")
    shared = re.findall(r"^let (.*?) = ", text, re.M)
    # JAX calls a second shared `f` "f1", even if a function has that name already.
    return text if len(set(shared)) == len(shared) else printed("_")


def _digest(obj: Any, *, code: bool = True) -> str | None:
    def text(jaxpr: Any) -> str:
        copy = _Revealer(sys.modules["jax._src.core"]).jaxpr(jaxpr)
        return str(copy.pretty_print(use_color=False))

    return jax_digest(obj, text, code=code)


def _whole(obj: Any, *, code: bool = True) -> str:
    digest = _digest(obj, code=code)
    return f"{OBJECT}{digest}" if digest else f"{UNKNOWN_OBJECT}{type(obj).__name__}>"


def _trees(stage: Any) -> str:
    """The keys and fields by which callers pass arguments and find results, if there are any."""
    trees = (stage.in_tree, stage.out_tree)
    # StableHLO names its results itself.
    in_text = type(stage).__name__ in ("Lowered", "Exported")
    named = has_names(trees[0]) or has_names(trees[1], keys=not in_text)
    return _whole(trees, code=False) if named else ""


def _compiler_ir(obj: Any) -> str | None:
    """What `compiler_ir`, `hlo_modules` and `jax.export` return."""
    kind = type(obj)
    if (kind.__name__, kind.__module__.partition(".")[0]) == ("Exported", "jax"):
        text = str(obj.mlir_module())
        if not (kept := f"{_kept(obj.module_kept_var_idx)} {_trees(obj)}".strip()):
            return text
        with sys.modules["jax._src.interpreters.mlir"].make_ir_context():
            return _stablehlo(sys.modules["jaxlib.mlir.ir"].Module.parse(text), kept)
    if not kind.__module__.startswith("jaxlib."):
        return None
    if kind.__name__ == "Module":
        return _stablehlo(obj, "")
    if kind.__name__ == "XlaComputation":
        return _hlo(obj.get_hlo_module(), "")
    return _hlo(obj, "") if kind.__name__ == "HloModule" else None


def _stablehlo(module: Any, hoisted: str) -> str:
    text: str = module.operation.get_asm(enable_debug_info=True)
    if not hoisted:
        return text
    with module.context:
        copy = type(module).parse(text)
        string = sys.modules["jaxlib.mlir.ir"].StringAttr.get(hoisted)
        copy.operation.attributes["isoarch.constants"] = string
        return _stablehlo(copy, "")


def _hlo(module: Any, hoisted: str) -> str:
    options = sys.modules[type(module).__module__].HloPrintOptions()
    options.print_large_constants = True
    text: str = module.to_string(options)
    return text.replace("\n", f', constants="{hoisted}"\n', 1) if hoisted else text


def _kept(kept: Any) -> str:
    """Lowering drops unused arguments, so that `sin(x)` and `sin(y)` of `(x, y)` print alike."""
    if kept is None or sorted(kept) == list(range(len(kept))):
        return ""
    return "kept:" + ":".join(map(str, sorted(kept)))


def _extras(stage: Any, field: str, kept: Any, callbacks: Any) -> str:
    """What a module's text lacks: which arguments it takes, and the Python that it calls.

    With `jax_use_simplified_jaxpr_constants`, large constants become hidden arguments.
    """
    constants = getattr(getattr(stage, field, None), "const_args", ())
    words = [*(_token(constant) or UNKNOWN_OBJECT for constant in constants), _kept(kept)]
    digest = _digest(list(callbacks)) if callbacks else None
    return " ".join(filter(None, [*words, _trees(stage), digest and CALLBACKS + digest]))


def _print(jaxpr: Any) -> str:
    text = jaxpr.pretty_print(source_info=True, use_color=False, annotation_prefix=_MARK)
    # JAX pads every line to the longest before its annotation.
    lines = (line.partition(_MARK) for line in text.split("\n"))
    return "\n".join(f"{code.rstrip()}  # {note}" if mark else code for code, mark, note in lines)


def _token(value: Any) -> str | None:
    """The token for an array's bits, or None for what has none yet: a tracer, or a ref."""
    jax, numpy = sys.modules["jax"], sys.modules["numpy"]
    if isinstance(value, jax.core.Tracer | getattr(jax, "Ref", jax.core.Tracer)):
        return None
    if jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = numpy.asarray(value)
    return None if array.dtype.hasobject else array_token(array)


class _Word:
    """Stands in for a variable or literal, and prints as the given text."""

    def __init__(self, text: str, atom: Any) -> None:
        self._text = text
        self.aval = atom.aval
        self.val = getattr(atom, "val", None)

    def pretty_print(self, context: object, *, print_dtype: bool = True) -> str:
        return self._text


class _Revealer:
    """Copies jaxprs so that their text hides nothing. The copies are fit only for printing."""

    def __init__(self, core: Any, suffix: str = "") -> None:
        self._core = core
        self._suffix = suffix
        self._copies: dict[int, Any] = {}

    def jaxpr(self, jaxpr: Any) -> Any:
        """A copy in which each known constant is an equation. Shared jaxprs stay shared."""
        consts = getattr(jaxpr, "consts", ())
        inner = getattr(jaxpr, "jaxpr", jaxpr)
        key = id(jaxpr if consts else inner)
        if key not in self._copies:
            self._copies[key] = self._copy(inner, consts)
        return self._copies[key]

    def _copy(self, jaxpr: Any, consts: Any) -> Any:
        core = self._core
        tokens = {var: _token(value) for var, value in zip(jaxpr.constvars, consts, strict=False)}
        constant = core.Primitive("constant")
        eqns = [
            core.new_jaxpr_eqn([], [var], constant, {"value": token}, core.no_effects)
            for var, token in tokens.items()
            if token
        ]
        used = {id(atom) for eqn in jaxpr.eqns for atom in eqn.invars} | set(map(id, jaxpr.outvars))
        eqns += [self._equation(eqn, used) for eqn in jaxpr.eqns]
        return core.Jaxpr(
            [var for var in jaxpr.constvars if not tokens.get(var)],
            jaxpr.invars,
            [self._atom(atom) for atom in jaxpr.outvars],
            eqns,
            debug_info=jaxpr.debug_info,
        )

    def _equation(self, eqn: Any, used: set[int]) -> Any:
        params = {
            key: value if _RULES.fullmatch(key) else self._param(value)
            for key, value in eqn.params.items()
        }
        params.update(_context(eqn))
        invars = [self._atom(atom) for atom in eqn.invars]
        outvars, primitive = eqn.outvars, eqn.primitive
        if primitive.name in ("jit", "pjit"):
            params["name"] += self._suffix
            # Else its body would borrow the name "_" for every result that is dropped.
            outvars = [var if id(var) in used else _Word("_", var) for var in outvars]
        if eqn.primitive.name in ("get", "swap", "addupdate") and not _has_lossy_notation(eqn):
            params = eqn.params  # The short notation reads them, and prints all that they hold.
        if _has_lossy_notation(eqn):
            primitive = self._core.Primitive(primitive.name)
        copy = eqn.replace(primitive=primitive, params=params)
        copy.invars, copy.outvars = invars, outvars
        return copy

    def _atom(self, atom: Any) -> Any:
        if not isinstance(atom, self._core.Literal) or _prints_exactly(atom.val):
            return atom
        token = _token(atom.val)
        return _Word(f"{token}:{atom.aval.str_short(short_dtypes=True)}", atom) if token else atom

    def _param(self, value: Any) -> Any:
        core, jax, numpy = self._core, sys.modules["jax"], sys.modules["numpy"]
        if isinstance(value, core.ClosedJaxpr):
            copy = self.jaxpr(value)
            return core.ClosedJaxpr(copy, [None] * len(copy.constvars))
        if isinstance(value, core.Jaxpr):
            return self.jaxpr(value)
        if isinstance(value, numpy.ndarray | jax.Array):
            return _token(value) or _whole(value)
        if type(value) in (tuple, list):
            return type(value)(map(self._param, value))
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(map(self._param, value))
        return value if prints_whole(value) else _whole(value)


def _prints_exactly(literal: Any) -> bool:
    """It does unless it is an array, or a NaN other than the usual one."""
    numpy = sys.modules["numpy"]
    if numpy.shape(literal):
        return False
    value = numpy.asarray(literal)
    return bool(value == value or value.tobytes() == numpy.array(numpy.nan, value.dtype).tobytes())


def _context(eqn: Any) -> dict[str, object]:
    """The settings that an equation was traced under, where they aren't the usual ones."""
    context = getattr(eqn, "ctx", None)
    found = {key: getattr(context, key, None) for key in ("compute_type", "xla_metadata")}
    found = {key: value for key, value in found.items() if value}
    if eqn.primitive.name.startswith("random_") and not getattr(
        context, "threefry_partitionable", True
    ):
        found["threefry_partitionable"] = False
    return dict(found)


def _has_lossy_notation(eqn: Any) -> bool:
    """JAX's short notation for refs leaves out strides, and some operands of Pallas's own."""
    name = eqn.primitive.name
    if name not in ("get", "swap", "addupdate"):
        return bool(name.startswith(("masked_", "semaphore_", "dma_", "jaxpr_call")))
    if "tree" not in eqn.params:
        return False
    transforms = eqn.params["tree"].unflatten(eqn.invars[1 if name == "get" else 2 :])
    return any(
        not hasattr(transform, "indices")
        or any(getattr(index, "stride", 1) != 1 for index in transform.indices)
        for transform in transforms
    )
