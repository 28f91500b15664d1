"""`isoarch import-expect`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from isoarch.cli.expect_files import (
    class_files,
    place_of,
    value_of,
)
from isoarch.errors import InputError
from isoarch.judge.results import Exit
from isoarch.project import find_project
from isoarch.store import writing
from isoarch.store.goldens import SHARED, Store
from isoarch.store.names import Key
from isoarch.wording import counted, plain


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
    homes = class_files(beside)
    with writing.locked(project):
        store, writes, left = Store(project), dict[str, writing.Write](), 0
        for file in files:
            try:
                home, function, name = place_of(file, homes, test_file)
                value, notes = value_of(file, name, as_text)
                if not home.is_relative_to(project.root):
                    raise InputError(f"its test, in {home}, is outside the project", str(file))
                key = Key(f"{home.relative_to(project.root).as_posix()}::{function}", value.name)
                path = store.path(SHARED, key)
                if store.exists(path) or path in writes:
                    raise InputError(f"{path} exists already", str(file))
                writes[path] = writing.Write(path, key, value)
                print(plain(f"{value.kind:5} {file}"))
                for note in notes:
                    print(f"      {plain(note)}")
            except InputError as error:
                print(f"left out {plain(str(error))}")
                left += 1
        writing.apply(project, list(writes.values()), ())
    graphs = sum(write.value.kind == "graph" for write in writes.values())
    print(f"Wrote {counted(graphs, 'graph')} and {counted(len(writes) - graphs, 'text')}.")
    raise typer.Exit(Exit.FAILED if left else Exit.OK)
