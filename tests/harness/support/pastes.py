"""What saving, logging and pasting do to a dump of any format."""

import re
import textwrap


def prefixed(prefix):
    def paste(text):
        lines = text.splitlines(keepends=True)
        return "".join(prefix.format(100 + index) + line for index, line in enumerate(lines))

    return paste


PASTES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "indented": lambda text: textwrap.indent(text, "    "),
    "tabs": lambda text: re.sub(r"(?m)^(?:  )+", lambda m: "\t" * (len(m[0]) // 2), text),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
    "fence": lambda text: f"```mlir\n{text}```\n",
    "title": lambda text: f"Here's the module (from dumps/*.txt):\n\n{text}",
    "glog": prefixed("I0102 03:04:05.000{} 77 dump.cc:9] "),
    "own log": prefixed("worker-{} | "),
    "fence below a title": lambda text: f"I get this:\n\n```python\n{text}```\n",
    "torch logs": prefixed("V0612 10:11:12.123000 4242 torch/fx/passes.py:12] [0/0] [__graph] "),
    "title about graphs": lambda text: f"Before the pass, graph(s):\n{text}",
    "quoted": prefixed("> "),
}
