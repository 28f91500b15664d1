"""A reader for a small three-address code:

tac axpy(a, x, y)
  t = mul a x    ; axpy.c:3
  r = add t y
  print r
ret r
"""

import re

from isoarch import Builder, Dialect, Effect, Format, Meaning, Node, Op, Source, literal

HEADER = re.compile(r"^[ \t]*tac (\w+)\((.*)\)[ \t]*$", re.M)
STATEMENT = re.compile(r"(?:(\w+) = )?([a-z]+)((?: +[-\w.]+)*)")

BINARY = {
    "add": Meaning(terms=(0, 1), commutes=True, associates=True, symbol="+"),
    "mul": Meaning(terms=(0, 1), commutes=True, associates=True, symbol="*"),
    "sub": Meaning(terms=(0, 1), symbol="-"),
}
OTHERS = {"neg": Meaning(), "rand": Meaning(Effect.RANDOM), "print": Meaning(Effect.IO)}
UNKNOWN = Meaning(Effect.BARRIER)


def meaning(node: Node) -> Meaning:
    table = BINARY if len(node.operands) == 2 else OTHERS
    return table.get(node.op.name, UNKNOWN)


def find(text: str) -> int | None:
    header = HEADER.search(text)
    return header.start() if header else None


def read(source: Source):
    lines = source.text.split("\n")
    return [read_function(source, lines, header) for header in HEADER.finditer(source.text)]


def read_function(source: Source, lines: list[str], header: re.Match):
    first = source.line_at(header.start())
    builder = Builder(source.origin)
    builder.open(header[1], line=first, text=header.group().strip())
    for name in header[2].replace(",", " ").split():
        builder.input(name, line=first)
    for number, line in enumerate(lines[first:], first + 1):
        text, _, place = map(str.strip, line.partition(";"))
        if not text:
            continue
        statement = STATEMENT.fullmatch(text)
        if statement is None:
            raise source.error(f"expected a statement, found {text!r}", number)
        result, name, words = statement.groups()
        operands = [word if word.isidentifier() else literal(word) for word in words.split()]
        if name == "ret":
            return builder.finish(builder.close(operands, line=number, text=text))
        results = [result] if result else []
        op = Op(name, types=("",) * len(results))
        builder.add(op, results, operands, line=number, text=text, source=place or None)
    raise source.error(f'{header[1]} has no "ret". Is the file cut short?', first)


FORMAT = Format(Dialect("tac", meaning), find, read)
