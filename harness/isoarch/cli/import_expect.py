"""`isoarch import-expect`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

import typer

from isoarch.cli.files import read_input
from isoarch.errors import InputError, NoGraph
from isoarch.judge.results import Exit
from isoarch.project import find_project
from isoarch.readers import paste, read
from isoarch.readers.limits import MAX_BYTES
from isoarch.record.values import Value
from isoarch.store import writing
from isoarch.store.goldens import SHARED, Store
from isoarch.store.names import Key
from isoarch.wording import counted, plain

_NAME = re.compile(r"(?:\w+\.)*?(\w+)\.(test\w*)(?:-(.+))?\.expect", re.IGNORECASE)


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Holds Class.test[-name].expect files.")
    ],
    test_file: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="The tests' file. By default, the one beside FOLDER that has the class.",
        ),
    ] = None,
    as_text: Annotated[bool, typer.Option("--as-text", help="Store graphs as text too.")] = False,
) -> None:
    """Turn PyTorch's .expect files into shared goldens. No file is overwritten or deleted."""
    files = (
        sorted(p for p in folder.iterdir() if p.suffix.lower() == ".expect")
        if folder.is_dir()
        else []
    )
    if not files:
        raise InputError("no .expect files here", str(folder))
    beside = folder.absolute().parent
    project = find_project(Path(test_file).absolute().parent if test_file else beside, Path.cwd())
    homes = _class_files(beside)
    with writing.locked(project):
        store, writes, left = Store(project), dict[str, writing.Write](), 0
        for file in files:
            try:
                home, function, name = _place(file, homes, test_file)
                value = _value(file, name, as_text)
                if not home.is_relative_to(project.root):
                    raise InputError(f"its test, in {home}, is outside the project", str(file))
                key = Key(f"{home.relative_to(project.root).as_posix()}::{function}", value.name)
                path = store.path(SHARED, key)
                if store.exists(path) or path in writes:
                    raise InputError(f"{path} exists already", str(file))
                writes[path] = writing.Write(path, key, value)
            except InputError as error:
                print(f"left out {plain(str(error))}")
                left += 1
        writing.apply(project, list(writes.values()), ())
    graphs = sum(write.value.kind == "graph" for write in writes.values())
    print(f"Wrote {counted(graphs, 'graph')} and {counted(len(writes) - graphs, 'text')}.")
    raise typer.Exit(Exit.FAILED if left else Exit.OK)


def _class_files(folder: Path) -> dict[str, list[Path]]:
    homes: dict[str, list[Path]] = {}
    for path in sorted([*folder.glob("*.py"), *folder.glob("*/test*.py")]):
        for name in set(
            re.findall(r"^class (\w+)", path.read_text(errors="replace"), re.MULTILINE)
        ):
            homes.setdefault(name, []).append(path)
    return homes


def _place(
    file: Path, homes: dict[str, list[Path]], given: str | None
) -> tuple[Path, str, str | None]:
    """The test's file, the test within it, and the value's own name if it has one."""
    found = _NAME.fullmatch(file.name)
    if not found:
        raise InputError("its name is not Class.test.expect or Class.test-name.expect", str(file))
    candidates = [Path(given).absolute()] if given else homes.get(found[1], [])
    if len(candidates) != 1:
        cause = f"{counted(len(candidates), 'file')} nearby define {found[1]}; give --test-file"
        raise InputError(cause, str(file))
    return candidates[0], f"{found[1]}::{found[2]}", found[3]


def _value(file: Path, name: str | None, as_text: bool) -> Value:
    data = read_input(str(file), MAX_BYTES)
    text = paste.decode(data, str(file))
    paste.refuse_conflict(text, str(file))
    if not as_text:
        try:
            read(data, str(file))
            return Value(name or "graph", "graph", origin=str(file), data=data)
        except NoGraph:
            pass
        except InputError as error:
            print(f"stored as text, since it is no graph: {plain(str(error))}")
    # Decoding ends every text with a newline, but here one that was not there would count.
    if not data.rstrip(b"\0").endswith((b"\n", b"\r")):
        text = text.removesuffix("\n")
    return Value(name or "text", "text", data=text.encode("utf-8", "surrogatepass"))
