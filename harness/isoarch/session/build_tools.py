"""The compilers and tools that a command and its build find: the target's, with its flags."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from isoarch.record.elf import head_of, is_32_bit
from isoarch.record.wire import TargetFacts

COMPILED = "ISOARCH_COMPILED"
"""Names a file that is made when the target's compiler starts."""
EMULATOR, CROSS_FILE = "emulator", "cross.ini"
_MARK = f'[ -z "${COMPILED}" ] || : > "${COMPILED}"\n'
_REFUSED = "refused-"
_OTHER_COMPILERS = {
    "Ada": r"gnat(make|1)|gprbuild",
    "Crystal": r"crystal",
    "D": r"dmd|ldc2|gdc|dub",
    "Haskell": r"ghc",
    "OCaml": r"ocamlopt(\.opt)?",
    "Pascal": r"fpc",
    "Swift": r"swift(c|-build|-frontend)?",
    "Zig": r"zig",
}
# `meson b` is short for `meson setup b`.
_MESON = """case " $* " in *" --cross-file"*) ;; *)
    case $1 in
        compile|test|install|configure|introspect|dist|devenv|init|wrap|subprojects|rewrite) ;;
        format|fmt|env2mfile|reprotest|help|-h|--help|-v|--version|--internal) ;;
        *) set -- "$@" "--cross-file=${0%%/*}/%s";;
    esac
esac
exec %s "$@\""""


def variables(facts: TargetFacts, folder: Path) -> dict[str, str]:
    """Write the tools into `folder`, and give the environment that finds them."""
    folder.mkdir(parents=True, exist_ok=True)
    env = dict(os.environ)
    flags = [*facts.cflags, *(flag for each in facts.toolchains for flag in each.c_flags)]
    for driver in facts.drivers:
        variable, names = driver.variable, driver.names
        program, *options = shlex.split(env.get(variable, "")) or [names[0]]
        if found := shutil.which(program):
            mark = _MARK
            if facts.plain_cpu:
                # The compiler itself sees the real CPU.
                own = f'set -- "$@" -march={facts.plain_cpu[-1].lower()}'
                mark += f'case " $* " in *" -march=native "*) {own};; esac\n'
            call = f'exec {shlex.join([found, *options])} "$@" {shlex.join(flags)}'
            # A wrapper such as ccache looks its compiler up, and must not find this script.
            for name in names:
                _script(folder / name, f"{mark}PATH={shlex.quote(env['PATH'])} {call}")
            env[variable] = names[0]
    for toolchain in facts.toolchains:
        env |= toolchain.variables
        mark = _MARK if toolchain.takes_flags or facts.emulated else ""
        if toolchain.obstacle:
            mark = f": > {shlex.quote(str(folder / (_REFUSED + toolchain.language)))}\n"
        for name, text in toolchain.scripts.items():
            _script(folder / name, mark + text)
    if facts.emulated and facts.loader:
        env |= _for_an_emulator(facts, folder)
    return env | {"PATH": os.pathsep.join([str(folder), env.get("PATH", os.defpath)])}


def lack(facts: TargetFacts, folder: Path, programs: Sequence[str]) -> str:
    """If a step that ran these programs failed for want of a language, the sentence to say."""
    for toolchain in facts.toolchains:
        if (folder / (_REFUSED + toolchain.language)).exists():
            return toolchain.obstacle
    for language, compilers in _OTHER_COMPILERS.items() if facts.guest_follower else ():
        if any(re.fullmatch(rf"({compilers})(-[\d.]+)?", name) for name in programs):
            return (
                f"isoarch can't build {language} for {facts.name}; it has C, C++, Fortran, Rust "
                "and Go, so use a real machine over ssh, or an image that has the compiler."
            )
    return ""


def _for_an_emulator(facts: TargetFacts, folder: Path) -> dict[str, str]:
    machine = facts.machine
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
    (folder / CROSS_FILE).write_text(_meson_cross_file(facts, folder))
    if meson := shutil.which("meson"):
        _script(folder / "meson", _MESON % (CROSS_FILE, shlex.quote(meson)))
    toolchain = _cmake_toolchain(machine, facts.sysroot, folder / EMULATOR)
    (folder / "toolchain.cmake").write_text(toolchain)
    for name in (CROSS_FILE, "toolchain.cmake"):
        # Each session writes them, and a build that is older than they are would start again.
        os.utime(folder / name, (1, 1))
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


def _meson_cross_file(facts: TargetFacts, folder: Path) -> str:
    """meson runs at the host's speed, and would take the host's CPU for the target's."""
    machine = facts.machine
    binaries = {"c": "cc", "cpp": "c++", "python": facts.python}
    binaries |= {name: name for name in ("ar", "strip", "cython", "pkg-config")}
    binaries |= {"fortran": "gfortran"} if (folder / "gfortran").exists() else {}
    sections: dict[str, Mapping[str, str]] = {
        "binaries": binaries | {"exe_wrapper": str(folder / EMULATOR)},
        "host_machine": {
            "system": "linux",
            "cpu_family": {"i686": "x86", "armv7l": "arm"}.get(machine, machine.removesuffix("le")),
            "cpu": machine,
            "endian": "big" if head_of(Path(facts.guest_follower))[5] == 2 else "little",
        },
    }
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {value!r}\n" for key, value in entries.items() if value)
        for name, entries in sections.items()
    )


def _script(path: Path, text: str) -> None:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
