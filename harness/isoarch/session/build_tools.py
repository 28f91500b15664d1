"""The compilers and the `uname` that a command and its build find: the target's, with its flags."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

from isoarch.record.elf import is_32_bit
from isoarch.record.wire import TargetFacts

COMPILED = "ISOARCH_COMPILED"
"""Names a file that is made when the target's compiler starts."""
EMULATOR = "emulator"


def variables(facts: TargetFacts, folder: Path) -> dict[str, str]:
    """Write the tools into `folder`, and give the environment that finds them."""
    folder.mkdir(parents=True, exist_ok=True)
    env = dict(os.environ)
    for driver in facts.drivers:
        variable, names = driver.variable, driver.names
        program, *options = shlex.split(env.get(variable, "")) or [names[0]]
        if found := shutil.which(program):
            mark = f'[ -z "${COMPILED}" ] || : > "${COMPILED}"\n'
            if facts.plain_cpu:
                # The compiler itself sees the real CPU.
                own = f'set -- "$@" -march={facts.plain_cpu[-1].lower()}'
                mark += f'case " $* " in *" -march=native "*) {own};; esac\n'
            call = f'exec {shlex.join([found, *options])} "$@" {shlex.join(facts.cflags)}'
            # A wrapper such as ccache looks its compiler up, and must not find this script.
            for name in names:
                _script(folder / name, f"{mark}PATH={shlex.quote(env['PATH'])} {call}")
            env[variable] = names[0]
    if facts.emulated and facts.loader:
        env |= _for_an_emulator(facts, folder)
    return env | {"PATH": os.pathsep.join([str(folder), env.get("PATH", os.defpath)])}


def _for_an_emulator(facts: TargetFacts, folder: Path) -> dict[str, str]:
    machine = facts.machine
    uname = shlex.quote(shutil.which("uname") or "uname")
    _script(folder / "uname", f'{uname} "$@" | sed "s/$({uname} -m)/{machine}/g"')
    _script(folder / "arch", f"echo {machine}")
    if is_32_bit(facts.guest_follower) and (getconf := shutil.which("getconf")):
        _script(folder / "getconf", f'[ "$1" = LONG_BIT ] && echo 32 || exec {getconf} "$@"')
    triplet = next(Path(facts.sysroot, "usr/lib").glob("*-linux-gnu*")).name
    env = {
        "PKG_CONFIG_SYSROOT_DIR": facts.sysroot,
        "PKG_CONFIG_LIBDIR": os.pathsep.join(
            f"{facts.sysroot}/usr/{place}/pkgconfig" for place in (f"lib/{triplet}", "share")
        ),
    }
    # Projects hand it on unquoted, so it is one word. Any program starts the target's by itself.
    _script(folder / EMULATOR, 'exec "$@"')
    toolchain = _cmake_toolchain(machine, facts.sysroot, folder / EMULATOR)
    (folder / "toolchain.cmake").write_text(toolchain)
    return env | {"CMAKE_TOOLCHAIN_FILE": str(folder / "toolchain.cmake")}


def _cmake_toolchain(machine: str, sysroot: str, emulator: Path) -> str:
    settings = {
        "SYSTEM_NAME": "Linux",
        "SYSTEM_PROCESSOR": machine,
        "CROSSCOMPILING_EMULATOR": emulator,
        "FIND_ROOT_PATH": sysroot,
        "FIND_ROOT_PATH_MODE_PROGRAM": "NEVER",
        "FIND_ROOT_PATH_MODE_LIBRARY": "ONLY",
    }
    return "".join(f"set(CMAKE_{name} [==[{value}]==])\n" for name, value in settings.items())


def _script(path: Path, text: str) -> None:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
