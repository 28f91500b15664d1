"""Takes an operation's text apart, so that a diff can show first what matters most.

No verdict rests on this. What it doesn't know stays in the core, and so is shown first.
"""

from __future__ import annotations

import re
from functools import lru_cache

from isoarch.ir import Op, Parts
from isoarch.readers.llvm.instructions import parts_of
from isoarch.readers.llvm.spelling import HOLE
from isoarch.readers.llvm.syntax import STRING, SYNTAX, Abridged
from isoarch.readers.vocabulary import words

_ATTRIBUTES = words(
    "allocalign allockind allocptr allocsize alwaysinline argmemonly builtin captures cold "
    "convergent dead_on_return dead_on_unwind dereferenceable dereferenceable_or_null dso_local "
    "hot immarg inaccessiblemem_or_argmemonly inaccessiblememonly initializes inlinehint "
    "local_unnamed_addr memory minsize mustprogress noalias nobuiltin nocallback nocapture "
    "nocreateundeforpoison noduplicate nofpclass nofree noinline nomerge nonnull norecurse "
    "noreturn nosync noundef nounwind optnone optsize readnone readonly returned "
    "speculatable ssp sspreq sspstrong unnamed_addr willreturn writable writeonly"
)
_PROCESSOR = words('"target-cpu" "target-features" "tune-cpu"')
_CONVENTION = words(
    "align range signext zeroext noext inreg uwtable nonlazybind arm_aapcscc arm_aapcs_vfpcc "
    '"frame-pointer" "min-legal-vector-width" "probe-stack" "target-abi"'
)
_TOKEN = re.compile(
    rf"[@%!c]{STRING}|[@%!][-\w$.]++|{STRING}(?:={STRING})?|\balign \d++"
    r"|\b(?:dereferenceable\w*+|memory|captures|range|initializes|nofpclass|uwtable|alloc(?:kind"
    r"|size)|dead_on_return)\((?>(?:[^()]|\([^()]*+\))*)\)|[\w.:]++|\S"
)
_KEY = re.compile(rf"{STRING}|\w*+")
_FLAG = re.compile(r'!\{i32 \d, !"([^"]*+)", ')
_OPENERS = {")": "(", "]": "[", "}": "{", ">": "<"}
_FUNCTIONS = words("call invoke callbr define declare")


def parts(op: Op) -> Parts:
    text = op.attr(SYNTAX) or ""
    return _parts(op, text.whole if isinstance(text, Abridged) else text)


@lru_cache(maxsize=1 << 16)
def _parts(op: Op, text: str) -> Parts:
    if op.name == "metadata" or text.startswith("!{"):
        flag = _FLAG.match(text) if op.attr("name") == "!llvm.module.flags" else None
        return Parts("", metadata=(text,), convention=(f"{flag[1]}={text}",) if flag else ())
    try:
        pieces = parts_of(text) if ", !" in text else [text]
    except ValueError:
        pieces = [text]  # A long definition is cut short.
    metadata = tuple(piece for piece in pieces[1:] if piece.startswith("!"))
    core, processor, convention = [], [], []
    attributes = [value for key, value in op.attrs if key == "marker"]
    for token in _TOKEN.findall(", ".join(p for p in pieces if p not in metadata)):
        key = found[0] if (found := _KEY.match(token)) else ""
        if key in _PROCESSOR:
            processor.append(token)
        elif key in _CONVENTION:
            convention.append(token)
        elif key in _ATTRIBUTES or (op.name in _FUNCTIONS and token.startswith(f'{key}="')):
            attributes.append(token)
        else:
            core.append(token)
    return Parts(
        " ".join([op.name, *_opaque(core)]),
        " ".join(core),
        tuple(attributes),
        metadata,
        tuple(processor),
        tuple(convention),
        sum(piece.count(HOLE) for piece in metadata),
    )


def _opaque(tokens: list[str]) -> list[str]:
    """With `ptr` for each typed pointer."""
    kept: list[str] = []
    for token in tokens:
        while token == "*" and kept:
            last, depth = kept.pop(), 1
            while last in _OPENERS and depth and kept:
                inner = kept.pop()
                depth += (inner == last) - (inner == _OPENERS[last])
            # A function's type starts before its parameters.
            token = "*" if last == ")" else "ptr"
            if kept[-1:] == ["recursive"]:
                kept.pop()
        kept.append(token)
    return kept
