"""Reads one printed jaxpr, with the shared jaxprs above it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from isoarch.capture.bits import EXACT_MARK
from isoarch.ir import Block, Graph, Op, SSAValue, literal
from isoarch.readers.builder import Builder, Operand
from isoarch.readers.jaxpr import syntax
from isoarch.readers.jaxpr.params import ParamReader, Params
from isoarch.readers.jaxpr.unseen import hidden_by, may_have_stride
from isoarch.readers.scan import Scanner
from isoarch.readers.source import Source
from isoarch.readers.vocabulary import words
from isoarch.readers.xla.calls import keep_unused

# Their `name` is that of a Python function, and so may change in a renaming.
_NAMED_CALLS = words("""
    jit pjit xla_call xla_pmap xmap call closed_call core_call named_call remat_call
    custom_jvp_call custom_vjp_call
""")
_FLOAT = re.compile(r"[-+]?(?=\d*+[.e])[\d.]++(?:e[-+]?\d++)?")
_ANNOTATION = re.compile(r" # .*+")
_UNKNOWN = "[...]"
_DROPPED = "_"
_MAX_LINE = 4000


class _Form(NamedTuple):
    """All of an equation but its variables."""

    op: Op
    callees: tuple[Block, ...]
    name: str | None


class Parser(Scanner):
    def __init__(
        self, source: Source, position: int, shared: frozenset[str], *, annotated: bool
    ) -> None:
        """`shared` has every name that a `let` binds, since one may be used above its `let`."""
        super().__init__(source, position, syntax.SPACE)
        self._builder = Builder(source.origin)
        self._shared = shared
        self._annotated = annotated
        self._exact = source.text.endswith(f"{EXACT_MARK}\n")
        self._scope = position
        self._names: list[str] = []
        self._forms: dict[str, _Form] = {}
        self._called: set[Block] = set()
        self._dropped: list[SSAValue] = []
        self._depth = 0
        self._last_annotated = (0, 0)
        before = source.text[source.text.rfind("\n", 0, position) + 1 : position]
        self._margin = len(before) - len(before.lstrip())

    def graph(self) -> tuple[Graph, int]:
        """The graph, and the offset of its end."""
        body = self._program()
        return self._builder.finish(body, self._names), self.position

    def _program(self) -> Block:
        outer = self._scope, self._forms
        self._scope, self._forms = self.position, {}
        functions = []
        while let := self.match(syntax.LET):
            functions.append(self._jaxpr(let[1], let.start()))
            self.expect("in")
        body = self._jaxpr()
        keep_unused(body, (function for function in functions if function not in self._called))
        self._scope, self._forms = outer
        return body

    def _inline(self, whole: bool) -> Block:
        return self._program() if whole else self._jaxpr()

    def _callee(self, name: str) -> Block | None:
        if name not in self._shared:
            return None
        line = self.source.line_at(self.position)
        callee = self._builder.function(name, line=line, scope=self._scope)
        self._called.add(callee)
        return callee

    def _jaxpr(self, name: str = "", start: int | None = None) -> Block:
        builder = self._builder
        line = self.line()
        start = self.position if start is None else start
        self.require(syntax.LAMBDA, '"{ lambda"')
        if name:
            block = builder.open_function(name, line=line, scope=self._scope)
        else:
            block = builder.open(closed=True, line=line)
        outer, self._dropped = self._dropped, []
        self._depth += 1
        self._inputs(block)
        block.text = " ".join(self.text[start : self.position].split())
        while not (end := self.match(syntax.END)):
            if not self._quick():
                self._equation()
        words = syntax.ATOM.findall(end[1] or end[2] or end[3] or "")
        outputs = self._outputs(block, words)
        self._depth -= 1
        self._dropped = outer
        line = self.source.line_at(end.start())
        return builder.close(outputs, line=line, text=" ".join(end[0][:-1].split()))

    def _inputs(self, block: Block) -> None:
        """Constants, then in the oldest form free variables, then arguments."""
        counts: list[int] = []
        while not counts or not self.match(syntax.BODY):
            if len(counts) < 2 and self.take(";"):
                counts.append(len(block.inputs))
                continue
            line = self.line()
            expected = 'an input or ". let"' if counts else 'a constant or ";"'
            name, type = self.require(syntax.BINDER, expected).groups("")
            value = self._builder.input(_bound(name), type, line=line)
            self._dropped += [value] if name == _DROPPED else []
        if counts[-1]:
            block.attrs = (("constants", " ".join(map(str, dict.fromkeys(counts)))),)
            block.hidden = True

    def _outputs(self, block: Block, words: list[str]) -> list[Operand]:
        block.hidden = block.hidden or (any(word.startswith(_UNKNOWN) for word in words))
        if _DROPPED not in words or len(self._dropped) < 2:
            return [self._operand(word) for word in words]
        # The text doesn't say which "_" is which. That matters only if the caller has borrowed
        # the name too, and could use a lone "_" without a doubt.
        block.hidden = block.hidden or (self._depth > 2 and words.count(_DROPPED) == 1)
        return [literal(word) if word == _DROPPED else self._operand(word) for word in words]

    def _quick(self) -> bool:
        """Read the following equations of forms that were seen before. False if there are none."""
        text = self.text
        add, forms, match_at = self._builder.add, self._forms, syntax.QUICK.match
        position = first = self._line_start()
        if not text[position : self.position].isspace():
            return False
        line = self.source.line_at(position)
        while match := match_at(text, position):
            _, result, key, variables, atoms, comment = match.groups()
            form = forms.get(key)
            if form is None:
                break
            operands = variables.split() if atoms is None else self._plain_operands(atoms)
            if operands is None:
                break
            shown = f"{result}{key}{variables or atoms or ''}"
            lines = key.count("\n")
            shown = _one_line(shown) if lines or atoms else shown
            source = comment and _source(comment)
            if result == _DROPPED:
                node = add(form.op, ("",), operands, line, shown, source, form.callees)
                self._dropped += node.results
            else:
                add(form.op, (result,), operands, line, shown, source, form.callees)
            if form.name is not None:
                self._names.append(form.name)
            position = match.end()
            line += lines + 1
        self.position = max(position, self.position)
        return position > first

    def _line_start(self) -> int:
        """Where the current line starts, if that is near."""
        position = self.position
        return self.text.rfind("\n", max(position - 400, 0), position) + 1 or position

    def _plain_operands(self, text: str) -> list[Operand] | None:
        words = text.split()
        if all(word != _DROPPED and word[0] != "[" and _is_atom(word) for word in words):
            return [self._operand(word) for word in words]
        return None

    def _equation(self) -> None:
        line, start, line_start = self.line(), self.position, self._line_start()
        if self._ref_access(line):
            self._end()
            return
        left = self.match(syntax.RESULTS)
        binders = syntax.BINDER.findall(left[1]) if left else []
        source = self._annotation() if left else None
        primitive = self.require(syntax.PRIMITIVE, 'an equation or "in (…) }"')[0]
        params = Params()
        if self.text.startswith("[", self.position):
            self.position += 1
            params = ParamReader(self, self._inline, self._callee, self._margin).read()
        form = _form(primitive, params, tuple(type for _, type in binders))
        quick = syntax.QUICK.match(self.text, line_start)
        if quick and quick.span(3) == (start + len(quick[2]), self.position) and not params.spans:
            self._forms[quick[3]] = form
        if form.name is not None:
            self._names.append(form.name)
        words = self._operand_words(start - line_start)
        shown = self._shown(start, params.spans)
        self._add(form, [name for name, _ in binders], words, line, shown, source)
        self._end()

    def _end(self) -> None:
        end = syntax.EQUATION_END.match(self.text, self.position)
        if end is None:
            raise self.expected("an operand or the end of the equation")
        self.position = end.end()

    def _operand_words(self, column: int) -> list[str]:
        text = self.text
        words: list[str] = []
        while True:
            while match := syntax.OPERAND.match(text, self.position):
                if match[1] == "in" and syntax.END.match(text, match.start(1)):
                    return words
                words.append(match[1])
                self.position = match.end()
            more = syntax.MORE_OPERANDS.match(text, self.position)
            first = more and syntax.OPERAND.match(text, more.end())
            if not more or not first or syntax.END.match(text, more.end()):
                return words
            if len(more[1]) <= column and not self._is_known(first[1]):
                return words
            self.position = more.end()

    def _is_known(self, word: str) -> bool:
        """Whether a word that starts a line can only be an operand, whatever its indentation."""
        return not syntax.BINDER.fullmatch(word) or self._builder.lookup(word) is not None

    def _ref_access(self, line: int) -> bool:
        """Read `y <- x[i]`, `x[i] <- y`, `x[i] += y` or `z, x[i] <- x[i], y`, if one is next."""
        start = self.position
        match = (
            self.match(syntax.REF_READ)
            or self.match(syntax.REF_WRITE)
            or self.match(syntax.REF_SWAP)
        )
        if match is None:
            return False
        parts = match.groupdict()
        words = [parts["ref"], parts["value"]] if "value" in parts else [parts["ref"]]

        def placeholder(part: re.Match[str]) -> str:
            words.extend(filter(None, part.groups()))
            return "_" if part[1] else part[0]

        attrs = [("index", syntax.INDEX_PART.sub(placeholder, parts["index"]))]
        while option := syntax.REF_OPTION.match(self.text, self.position):
            attrs.append((option[1], "_"))
            words.append(option[2])
            self.position = option.end()
        name = "addupdate" if parts.get("sign") == "+=" else "swap" if "value" in parts else "get"
        binders = syntax.BINDER.findall(parts.get("result", ""))
        hidden = re.search(r"[\[,]\[\.\.\.\]", parts["index"]) is not None
        hidden = hidden or (not self._exact and may_have_stride(parts["index"]))
        form = _Form(Op(name, tuple(attrs), tuple(type for _, type in binders), hidden), (), None)
        shown = self.text[start : self.position]
        self._add(form, [name for name, _ in binders], words, line, shown, self._annotation())
        return True

    def _add(
        self,
        form: _Form,
        results: list[str],
        words: list[str],
        line: int,
        text: str,
        source: str | None,
    ) -> None:
        operands = [self._operand(word) for word in words]
        op = form.op
        if any(isinstance(value, SSAValue) and value.literal == _UNKNOWN for value in operands):
            op = op._replace(hidden=True)
        names = [_bound(name) for name in results]
        node = self._builder.add(op, names, operands, line, text, source, form.callees)
        self._dropped += [value for value in node.results if not value.name]

    def _operand(self, word: str) -> Operand:
        if word == _DROPPED and self._dropped:
            # A call's body borrows the names of the call's results, even "_", even twice.
            return self._dropped[0] if len(self._dropped) == 1 else literal(_UNKNOWN)
        if word in ("inf", "nan") and self._builder.lookup(word):
            return word
        return _literal(word) or word

    def _annotation(self) -> str | None:
        """The source of the equation here. Those of a line's further equations stand below."""
        if not self._annotated:
            return None
        text, position = self.text, self.position
        line = self.source.line_at(position)
        index = self._last_annotated[1] + 1 if self._last_annotated[0] == line else 0
        self._last_annotated = line, index
        rest = text[position : position + _MAX_LINE].partition("\n")[0]
        found = rest.rfind(" # ")
        comments = syntax.COMMENTS.match(text, position + found + 1, position + 2 * _MAX_LINE)
        sources = syntax.SOURCE.findall(comments[0]) if comments and found >= 0 else []
        return sources[index] if index < len(sources) else None

    def _shown(self, start: int, spans: list[tuple[int, int]]) -> str:
        """The equation that ends here on one line, without the jaxprs inside it."""
        edges = [start, *(edge for span in spans for edge in span), self.position]
        pieces = (self.text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
        text = "{ lambda … }".join(pieces)
        return _one_line(_ANNOTATION.sub("", text) if self._annotated else text)


def _form(primitive: str, params: Params, types: tuple[str, ...]) -> _Form:
    pairs, name = list(params.pairs), None
    if primitive in _NAMED_CALLS and params.callees:
        name = dict(pairs).get("name")
        if name is not None:
            pairs.remove(("name", name))
        if params.spans:
            params.callees[0].name = name or ""
    hidden = hidden_by(pairs)
    return _Form(Op(primitive, tuple(pairs), types, hidden), tuple(params.callees), name)


def _bound(name: str) -> str:
    return "" if name in (_DROPPED, "*") else name


def _one_line(text: str) -> str:
    if "\n" in text:
        text = re.sub(r"(?<=\[) *+\n\s*+|\n\s*+(?=\])", "", text)
    return " ".join(text.split())


@lru_cache(maxsize=4096)
def _is_atom(word: str) -> bool:
    return syntax.ATOM.fullmatch(word) is not None


@lru_cache(maxsize=4096)
def _literal(word: str) -> SSAValue | None:
    match = syntax.LITERAL.match(word)
    if match is None:
        return None
    return literal(repr(float(match[1])) if _FLOAT.fullmatch(match[1]) else match[1], match[2])


@lru_cache(maxsize=4096)
def _source(comment: str) -> str | None:
    match = syntax.SOURCE.match(comment)
    return match[1] if match else None
