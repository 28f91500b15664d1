"""Any edit of a compiler's dump shows, unless the manual lists what it touches.

The lists are restated here as patterns, which share nothing with the readers.
"""

import random
import re

import pytest

import isoarch
from tests.harness.readers.test_oracles import LOWERING, compiled, relax_module
from tests.harness.support import compilers, samples

STRING = r'"(?:[^"\\\n]|\\.)*"'
TOKEN = re.compile(r"[%^@#!$]?[\w.]+|\S")
NUMBER = re.compile(r"(?<![\w.])-?\d+\.\d*(?:e[-+]?\d+)?")


def outside_strings(pattern, text, new=""):
    return re.sub(
        rf"(?P<it>{pattern})|{STRING}", lambda m: new if m["it"] else m[0], text, flags=re.M
    )


def without_unused(text, definition):
    """Drop each line that defines a name which no other line uses."""
    while True:
        lines = text.split("\n")
        names = re.findall(r"[%#!][\w.]+", text)
        kept = [
            line
            for line in lines
            if not (found := re.match(definition, line))
            or names.count(found[1]) > re.findall(r"[%#!][\w.]+", line).count(found[1])
        ]
        if len(kept) == len(lines):
            return text
        text = "\n".join(kept)


def numbered(text, is_name):
    """The tokens, with each name replaced by the order of its first mention."""
    seen = {}
    tokens = re.findall(rf"{STRING}|{TOKEN.pattern}", text)
    return [seen.setdefault(t, len(seen)) if is_name(t) else t for t in tokens]


def counted_in_llvm(text):
    text = outside_strings(r";.*|,? !dbg !\d+|^\s*(?:#dbg_|(?:tail )?call void @llvm.dbg).*", text)
    text = re.sub(
        r"(?m)^(?:source_filename =|!llvm\.(?:ident|dbg)|declare .*@llvm\.dbg).*", "", text
    )
    debug = re.findall(
        r'(?m)^(!\d+) = (?:(?:distinct )?!DI|.*!"(?:Dwarf|Debug Info) Version")', text
    )
    for node in debug:
        text = re.sub(rf"(?m)^{node} = .*|(?<=\{{){node}, |, {node}\b", "", text)
    text = re.sub(r'(?m)^(!(\d+) = distinct !\{!\2(?:, !\d+)?), !"[^"]*"\}', r"\1}", text)
    text = without_unused(text, r"(?:attributes )?([%#]\S+|!\d+) =")
    private = re.findall(r"(?m)^(?:define (?:internal|private) [^@]*)(@[\w.]+)", text)
    private += re.findall(r"(?m)^(@[\w.]+) = (?:internal|private)", text)
    text = re.sub(r"(?m)^([\w.]+):", r"%\1:", re.sub(r"\{\s*^[\w.]+:", "{", text, flags=re.M))
    return numbered(text, lambda t: t in private or re.match(r"%.|[#!]\d", t))


def counted_in_mlir(text):
    place = rf"\bloc\((?:{STRING}|[^()\n])*\)"
    text = outside_strings(rf"//.*|^(?:> )?#\w+ = loc.*|{place}", text)
    # An alias below the last module is used by none.
    text = without_unused(re.sub(r"(?:\s*^#\w+ = .*)+\s*\Z", "", text, flags=re.M), r"([#!]\w+) =")
    text = re.sub(r'(?<=module) @[\w.]+|(?<=func) public|"scf.yield"\(\) : \(\) -> \(\)', "", text)
    text = re.sub(r'sym_name =[^,]*(?=, sym_visibility = "private")|(?<=\{)\s*\^\w+:?', "", text)
    text = NUMBER.sub(lambda number: f"{float(number[0]):.8g}", text)
    # Of a type that is given with a use of a value, only the value's definition counts.
    text = re.sub(r"(?m)^(\s*(?:\w+\.)?return [^:\n]*):.*", r"\1", text)
    text = re.sub(r'((?:call @[\w.]+|memcpy")\(.* : )\([^()]*\)', r"\1", text)
    private = re.findall(r"func private (@[\w.]+)", text)
    return numbered(text, lambda t: t in private or re.match(r"[%^].|[#!]\w+$", t))


def counted_in_tvm(text):
    text = outside_strings(r"#.*|^\s*(?:pass|cls = Module)$|(?<=^class )\w+", text)
    text = re.sub(r'(?<=block\()"[^"]*"|\w+ = TypeVar\("\w*"\)', "", text)
    text = NUMBER.sub(lambda number: repr(float(number[0])), text)
    text = re.sub(r",(\s*[)\]}])", r"\1", text)
    private = re.findall(r"private=True.*\n\s*def (\w+)", text)
    public = set(re.findall(r"def (\w+)", text)).difference(private)
    text = re.sub(r"(?<![\w.])(\w+)=(?!=)", r".\1=", text.replace("cls.", "cls "))
    return numbered(text, lambda t: re.fullmatch(r"[A-Za-z_]\w*", t) and t not in public)


def mutant(text, rng):
    """The text with one token or line changed, inserted or deleted; and the line afterwards."""
    lines = text.split("\n")
    at = rng.choice([index for index, line in enumerate(lines) if line.strip()])
    line, other = lines[at], rng.choice([line for line in lines if line.strip()])
    token, foreign = (rng.choice(list(TOKEN.finditer(each))) for each in (line, other))
    before, after = line[: token.start()], line[token.end() :]
    margin = line[: len(line) - len(line.lstrip())]
    lines[at] = rng.choice(
        [
            f"{before}{token[0]}{rng.choice('x7')}{after}",
            f"{before}{foreign[0]}{after}",
            f"{before}{foreign[0]} {token[0]}{after}",
            f"{before}{token[0]} novel{after}",
            f"{before}{after}",
            f"{line}\n{margin}{other.strip()}",
            f"{line}\n{margin}novel 7",
            "",
        ]
    )
    return "\n".join(lines), f"{line}\n{lines[at]}"


def check(text, counted, count, seed=0):
    rng, usual, shown, missed = random.Random(seed), counted(text), 0, []
    for _ in range(count):
        other, edit = mutant(text, rng)
        try:
            result = isoarch.compare(text, other, ignore_hidden=True)
        except isoarch.InputError:
            continue
        if not result.verdict.within("reordered"):
            shown += 1
        elif counted(other) != usual and not any("title" in each for each in result.warnings):
            missed.append(edit)
    assert not missed, "\n\n".join(missed)
    assert shown


def sizes(quick, thorough):
    return [quick, pytest.param(thorough, marks=pytest.mark.slow)]


@pytest.mark.parametrize("count", sizes(150, 4000))
@pytest.mark.parametrize(
    ("text", "counted"),
    [
        (samples.LLVM, counted_in_llvm),
        (samples.TRITON, counted_in_mlir),
        (compilers.CIRCUIT, counted_in_mlir),
        (samples.TVM, counted_in_tvm),
    ],
    ids=["llvm", "triton", "circuit", "tvm"],
)
def test_any_edit_of_a_sample_shows(text, counted, count):
    check(text, counted, count)


@pytest.mark.parametrize("count", sizes(30, 500))
@pytest.mark.parametrize("flags", [(), ("-g",)], ids=["plain", "debug"])
def test_any_edit_of_clangs_output_shows(flags, count):
    check(compiled(0, *flags).stdout, counted_in_llvm, count)


@pytest.mark.parametrize("count", sizes(40, 1000))
@pytest.mark.parametrize(
    "flag",
    ["--mlir-print-debuginfo", "--mlir-print-op-generic", f"--pass-pipeline={LOWERING}"],
    ids=["located", "generic", "lowered"],
)
def test_any_edit_of_mlir_opts_output_shows(flag, count):
    module = compilers.mlir_module(compilers.mlir_lines(0, 30))
    check(compilers.run("mlir-opt", flag, input=module).stdout, counted_in_mlir, count)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_any_edit_of_tvms_output_shows(seed):
    check(relax_module(pytest.importorskip("tvm"), seed).script(), counted_in_tvm, 700, seed)


@pytest.mark.parametrize("count", sizes(40, 1500))
def test_any_edit_of_tritons_output_shows(shared, count):
    check((shared / "cases/reported/dump-triton-ttir/a.ttir").read_text(), counted_in_mlir, count)
