"""The `cc`, `c++` and `uname` that a command and its build find: the target's, with its flags."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
from pathlib import Path

from isoarch.record.wire import TargetFacts

RAN = "ISOARCH_RAN"
"""Names a file that is made when any program of an emulated target's starts, or its compiler."""
_NAMES = {"CC": ("cc", "gcc"), "CXX": ("c++", "g++")}


def variables(facts: TargetFacts, folder: Path) -> dict[str, str]:
    """Write the tools into `folder`, and give the environment that finds them."""
    folder.mkdir(parents=True, exist_ok=True)
    env = dict(os.environ)
    for variable, names in _NAMES.items():
        program, *options = shlex.split(env.get(variable, "")) or [names[0]]
        if found := shutil.which(program):
            mark = f'[ -z "${RAN}" ] || : > "${RAN}"\n'
            call = f'exec {shlex.join([found, *options])} "$@" {shlex.join(facts.cflags)}'
            # A wrapper such as ccache looks its compiler up, and must not find this script.
            for name in names:
                _script(folder / name, f"{mark}PATH={shlex.quote(env['PATH'])} {call}")
            env[variable] = names[0]
    if facts.emulated and facts.loader:
        env |= _for_an_emulator(facts, folder)
    return env | {"PATH": os.pathsep.join([str(folder), env.get("PATH", os.defpath)])}


def _for_an_emulator(facts: TargetFacts, folder: Path) -> dict[str, str]:
    machine = platform.machine()
    uname = shlex.quote(shutil.which("uname") or "uname")
    _script(folder / "uname", f'{uname} "$@" | sed "s/$({uname} -m)/{machine}/g"')
    triplet = next(Path(facts.sysroot, "usr/lib").glob("*-linux-gnu")).name
    env = {
        "PKG_CONFIG_SYSROOT_DIR": facts.sysroot,
        "PKG_CONFIG_LIBDIR": os.pathsep.join(
            f"{facts.sysroot}/usr/{place}/pkgconfig" for place in (f"lib/{triplet}", "share")
        ),
    }
    (folder / "toolchain.cmake").write_text(_cmake_toolchain(machine, facts.sysroot, facts.loader))
    env["CMAKE_TOOLCHAIN_FILE"] = str(folder / "toolchain.cmake")
    if facts.exec_library:
        preloaded = filter(None, [facts.exec_library, os.environ.get("LD_PRELOAD")])
        env |= {"LD_PRELOAD": ":".join(preloaded), "ISOARCH_LOADER": "\n".join(facts.loader)}
    return env


def _cmake_toolchain(machine: str, sysroot: str, loader: tuple[str, ...]) -> str:
    settings = {
        "SYSTEM_NAME": ["Linux"],
        "SYSTEM_PROCESSOR": [machine],
        "CROSSCOMPILING_EMULATOR": list(loader),
        "FIND_ROOT_PATH": [sysroot],
        "FIND_ROOT_PATH_MODE_PROGRAM": ["NEVER"],
        "FIND_ROOT_PATH_MODE_LIBRARY": ["ONLY"],
    }
    return "".join(
        f"set(CMAKE_{name} {' '.join(f'[==[{word}]==]' for word in words)})\n"
        for name, words in settings.items()
    )


def _script(path: Path, text: str) -> None:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
