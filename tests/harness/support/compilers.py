"""Seeded programs for real compilers, and edits of their dumps whose right verdict is known."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CIRCUIT = """\
emitc.verbatim "#define WIDTH 8"
hw.module.extern @Delay(in %d : i8, out q : i8)
hw.module @Sink(in %unused : i1) {}
hw.module @Top(in %a : i8, in %b : i8, out c : i8) {
  %difference = comb.sub %a, %late : i8
  %late = hw.instance "delay" @Delay(d: %b: i8) -> (q: i8)
  %probe = sv.wire : !hw.inout<i8>
  sv.verbatim "assign probe = 0;"
  hw.output %difference : i8
}
"""


def tool(name):
    """The newest installed release of one of LLVM's tools, or a skip."""
    found = sorted(Path("/usr/bin").glob(f"{name}-[0-9][0-9]")) or [shutil.which(name)]
    if found[-1] is None:
        pytest.skip(f"needs {name}")
    return str(found[-1])


def run(name, *arguments, input=None):
    return subprocess.run([tool(name), *arguments], input=input, text=True, capture_output=True)


def c_program(seed):
    """Loops, branches, switches, calls, recursion, structs and globals."""
    rng = random.Random(seed)

    def number(depth=2):
        if not depth:
            return rng.choice(["a", "b", "i", "p[i]", "s->n", "total", str(rng.randrange(9))])
        return f"({number(depth - 1)} {rng.choice('+-*^&|<')} {number(depth - 1)})"

    def statement(depth, function):
        inner = (lambda: statement(depth - 1, function)) if depth else (lambda: "b++;")
        return rng.choice(
            [
                lambda: f"a = {number()};",
                lambda: f"p[{rng.choice('iab')}] = {number()};",
                lambda: f"s->x = s->x * {rng.random():.3}f + {number(1)};",
                lambda: f'total += out("text {rng.randrange(99)}", {number(1)});',
                lambda: f"b = f{rng.randrange(3)}(a - 1, b, p, s);",
                lambda: f"if ({number(1)}) {{ {inner()} }} else {{ {inner()} }}",
                lambda: f"for (int i = 0; i < b; i++) {{ {inner()} {inner()} }}",
                lambda: f"switch (a) {{ case 1: {inner()} case 4: {inner()} break; case 9: a++; }}",
            ]
        )()

    heads = [
        f"{'static ' * (n > 0)}int f{n}(int a, int b, int *restrict p, S *s)" for n in range(3)
    ]
    text = "typedef struct { int n; float x; } S; static int total; int out(const char *, int);\n"
    text += "".join(f"{head};\n" for head in heads)
    for n, head in enumerate(heads):
        body = "\n".join(statement(2, n) for _ in range(4))
        text += f"{head} {{\nint i = 0; if (a < 0) return b;\n{body}\nreturn a + b;\n}}\n"
    return text


def renamed_llvm(text, rng):
    """Other names for values, blocks, types and private globals; other numbers for the rest."""
    private = re.findall(
        r"^(?:define (?:internal|private) [^@]*)?(@[\w.]+)(?:\(| = (?:internal|private))",
        text,
        re.M,
    )
    new = {}

    def rename(match):
        old = match[0]
        if old[0] == '"' or (old[0] == "@" and old not in private):
            return old
        sigil, name = ("", "%" + old) if old[0] not in "%@#!" else (old[0], old)
        fresh = new.setdefault(name, rng.randrange(10**4) * 10**4 + len(new))
        return f"{sigil}{fresh}" if sigil in ("#", "!") else f"{sigil}v{fresh}"

    return re.sub(r'"[^"\n]*"|[%@][\w.]+|[#!]\d+|^[\w.]+(?=:)', rename, text, flags=re.M)


_PURE = re.compile(
    r"  %[\w.]+ = (?:add|sub|mul|and|or|xor|shl|icmp|zext|sext|fadd|fmul|select|getelementptr|phi) "
)


def shuffled_llvm(text, rng):
    """Another order of globals, functions, blocks, a phi's predecessors and pure instructions."""

    def block(text):
        lines = text.split("\n")
        for _ in range(len(lines) * (len(lines) > 1)):
            at = rng.randrange(len(lines) - 1)
            first, second = lines[at : at + 2]
            alike = (
                _PURE.match(first)
                and _PURE.match(second)
                and (" phi " in first) == (" phi " in second)
            )
            if alike and first.split()[0] not in re.findall(r"%[\w.]+", second):
                lines[at : at + 2] = second, first
        for at, line in enumerate(lines):
            if " = phi " in line:
                pairs = re.findall(r"\[ [^][]* \]", line)
                lines[at] = line.replace(", ".join(pairs), ", ".join(rng.sample(pairs, len(pairs))))
        return "\n".join(lines)

    def function(match):
        entry, *rest = map(block, match[2].split("\n\n"))
        return match[1] + "\n\n".join([entry, *rng.sample(rest, len(rest))]) + "\n}"

    def permuted(pattern, text):
        found = re.findall(pattern, text, re.M | re.S)
        rng.shuffle(found)
        return re.sub(pattern, lambda _: found.pop(), text, flags=re.M | re.S)

    text = re.sub(r"^(define [^\n]*\n)(.*?)\n\}$", function, text, flags=re.M | re.S)
    return permuted(r"^@[^\n]*", permuted(r"^define .*?\n\}$|^declare [^\n]*", text))


def token_edits(text, ignored):
    """Each text with one token changed: a number, a word, or a use of a value."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        code = re.sub(r"\s(?:;|//|# ).*| loc\(.*", "", " " + line)[1:]
        for token in () if re.search(ignored, line) else re.finditer(r"[%^@#!]?[\w.]+", code):
            old = token[0]
            if old[0] in "%^@#!":
                others = re.findall(
                    rf"\{old[0]}[\w.]+", "\n".join(lines[max(index - 6, 0) : index + 1])
                )
                new = next((other for other in reversed(others) if other != old), None)
            else:
                new = old[:-1] + str((int(old[-1]) + 1) % 10) if old[-1].isdigit() else old + "x"
            if new:
                edited = line[: token.start()] + new + line[token.end() :]
                yield edited, "\n".join([*lines[:index], edited, *lines[index + 1 :]])


T, M, V = "tensor<4xf32>", "memref<4xf32>", "vector<4xf32>"
# Each is a result's kind and a line, in which a capital stands for an operand of that kind.
_MLIR_LINES = [
    *(("F", f"arith.{op} F, F : f32") for op in ("addf", "mulf", "subf", "maximumf", "maxnumf")),
    *(("I", f"arith.{op} I, I : index") for op in ("addi", "muli", "andi", "subi")),
    ("F", "arith.addf F, F fastmath<fast> : f32"),
    ("B", "arith.cmpf oeq, F, F : f32"),
    ("B", "arith.cmpi slt, I, I : index"),
    ("F", "arith.select B, F, F : f32"),
    ("F", "math.exp F : f32"),
    ("F", "math.fma F, F, F : f32"),
    ("F", f"tensor.extract T[I] : {T}"),
    ("T", f"tensor.insert F into T[I] : {T}"),
    ("T", f"tosa.add T, T : ({T}, {T}) -> {T}"),
    ("T", f"tosa.maximum T, T : ({T}, {T}) -> {T}"),
    ("T", f"tosa.tanh T : ({T}) -> {T}"),
    ("T", f"linalg.add ins(T, T : {T}, {T}) outs(T : {T}) -> {T}"),
    ("T", f"linalg.map {{ math.exp }} ins(T : {T}) outs(T : {T})"),
    ("M", f"memref.alloc() : {M}"),
    ("M", f"memref.alloc() : {M}"),
    ("F", f"memref.load M[I] : {M}"),
    ("", f"memref.store F, M[I] : {M}"),
    ("", f"memref.store F, M[I] : {M}"),
    ("", f"memref.copy M, M : {M} to {M}"),
    ("", f"linalg.fill ins(F : f32) outs(M : {M})"),
    ("", f"linalg.exp ins(M : {M}) outs(M : {M})"),
    ("V", f"vector.load M[I] : {M}, {V}"),
    ("V", f"vector.broadcast F : f32 to {V}"),
    ("F", f"vector.reduction <add>, V : {V} into f32"),
    ("", f"vector.transfer_write V, M[I] : {V}, {M}"),
    ("", "vector.print F : f32"),
    ("", 'cf.assert B, "no"'),
    ("F", "func.call @twice(F) : (f32) -> f32"),
    (
        "F",
        "scf.for %i = I to I step I iter_args(%s = F) -> (f32) {\n"
        "%u = arith.addf %s, F : f32\nscf.yield %u : f32\n}",
    ),
    ("", f"scf.if B {{\nmemref.store F, M[I] : {M}\n}}"),
    (
        "F",
        "scf.while (%s = F) : (f32) -> f32 {\nscf.condition(B) %s : f32\n"
        "} do {\n^bb0(%u: f32):\nscf.yield %u : f32\n}",
    ),
    (
        "F",
        "scf.index_switch I -> f32\ncase 2 {\nscf.yield F : f32\n}\n"
        "default {\nscf.yield F : f32\n}",
    ),
]


def mlir_lines(seed, count=14):
    rng = random.Random(seed)
    pools = {kind: [f"%{kind.lower()}0", f"%{kind.lower()}1"] for kind in "FIBTMV"}
    lines = []
    for number in range(2, count):
        kind, template = rng.choice(_MLIR_LINES)
        line = re.sub(r"\b[FIBTMV]\b", lambda m: rng.choice(pools[m[0]][-3:]), template)
        if kind:
            pools[kind].append(f"%{kind.lower()}{number}")
        lines.append(f"{pools[kind][-1]} = {line}" if kind else line)
    return lines


def mlir_module(lines):
    types = {"f": "f32", "i": "index", "b": "i1", "t": T, "m": M, "v": V}
    inputs = ", ".join(f"%{name}{n}: {type}" for name, type in types.items() for n in (0, 1))
    body = "\n".join(lines)
    return f"""func.func private @twice(%x: f32) -> f32 {{
%y = arith.addf %x, %x : f32
return %y : f32
}}
func.func @main({inputs}) -> f32 {{
cf.br ^loop(%f0 : f32)
^loop(%carried: f32):
{body}
cf.cond_br %b0, ^loop(%f1 : f32), ^done
^done:
return %carried : f32
}}
"""


def mlir_variants(lines):
    """Each valid swap of two neighbours, and of two operands of one kind."""
    for at, line in enumerate(lines):
        following = lines[at + 1 : at + 2]
        result = line.partition(" = ")[0] if line[0] == "%" else None
        if following and result not in re.findall(r"%\w+", following[0]):
            yield [*lines[:at], *following, line, *lines[at + 2 :]]
        swapped = re.sub(r"(%([a-z])\d+), (%\2\d+)", r"\3, \1", line, count=1)
        if swapped != line:
            yield [*lines[:at], swapped, *lines[at + 1 :]]


def clang(source, *flags):
    """What it writes and what it logs, as bytes. C++ is `-xc++`."""
    command = [tool("clang"), "-xc", "-w", *flags, "-", "-o", "-"]
    done = subprocess.run(command, input=source.encode(), capture_output=True)
    assert not done.returncode, done.stderr
    return done.stdout, done.stderr
