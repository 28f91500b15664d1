"""Fortran, with gfortran."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from pathlib import Path

from isoarch.provision import cache
from isoarch.provision.languages.base import Build, Language, Site
from isoarch.provision.languages.c import C
from isoarch.record.wire import Toolchain
from isoarch.targets.arches import Arch

_NAMES = ("gfortran", "f95", "f77")
_ONLY_FOR_C = re.compile(r"-(std=(c|gnu\d|gnu\+)|stdlib|f(un)?signed-char|fno-builtin|fexcess-)")
_SHARED = (
    *(Build.FUSED, Build.UNFUSED, Build.SUMS_IN_ORDER, Build.WRAPPING),
    *(Build.ON_X87, Build.OFF_X87),
)


def _users(site: Site, arch: Arch) -> list[str]:
    given = shlex.split(os.environ.get("FC", "")) or ["gfortran"]
    name, *options = given if arch == site.host else [f"{arch.triplet}-gfortran"]
    return [found, *options] if (found := shutil.which(name)) else []


def _runtime(site: Site, libraries: list[Path]) -> Path:
    """A folder with these libraries, and no C library beside them."""

    def build(folder: Path) -> None:
        for library in libraries:
            (folder / library.name).symlink_to(library)

    return cache.provide(cache.entry("fortran-runtime", libraries), build, site.progress)


def _toolchain(site: Site) -> Toolchain:
    if is_the_users := all(_users(site, arch) for arch in site.compared):
        words = _users(site, site.arch)
        words += [f"--sysroot={site.sysroot}"] if site.is_cross else []
        own = site.parts_of(words)
    else:
        root, words = site.gcc("gfortran")
        own = (f"{root}/",)
    variables = {"FC": _NAMES[0], "F77": _NAMES[0]}
    c_flags: tuple[str, ...] = ()
    if site.is_cross or not is_the_users:
        names = ("libgfortran.so", "libgfortran.so.5", "libquadmath.so", "libquadmath.so.0")
        found = (site.answer([*words, f"-print-file-name={name}"]) for name in names)
        runtime = _runtime(site, [Path(os.path.normpath(f)) for f in found if os.path.isabs(f)])
        # clang would warn of it wherever it does not link.
        c_flags = (f"-L{runtime}",) if site.profile.compiler == "gcc" else ()
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(
            filter(None, [site.variables.get("LD_LIBRARY_PATH"), str(runtime)])
        )
    flags = [flag for flag in site.profile.cflags if not _ONLY_FOR_C.match(flag)]
    call = f'exec {shlex.join(words)} "$@" {shlex.join(flags)}'
    scripts = dict.fromkeys((*_NAMES, f"{site.arch.triplet}-gfortran"), call)
    version = site.answer([words[0], "-dumpfullversion"])
    return Toolchain("Fortran", version, scripts, variables, own, takes_flags=True, c_flags=c_flags)


FORTRAN = Language(
    name="Fortran",
    sources=re.compile(r"\.(f|for|ftn|f(77|9[05]|0[38]))$", re.IGNORECASE),
    mention=re.compile(r"(?i:fortran|\.f(or|77|9[05]|0[38])?\b(?!\())|\b(FC|F77|F90|FFLAGS)\b"),
    toolchain=_toolchain,
    programs=("gfortran",),
    flags={build: C.flags[build] for build in _SHARED} | {Build.UNOPTIMISED: ("-O0",)},
    remedies={
        Build.UNFUSED: "In Fortran, add -ffp-contract=off to FFLAGS, or put each product in "
        "parentheses, as in (a*b) + c.",
        Build.OFF_X87: "In Fortran, add -msse2 -mfpmath=sse to FFLAGS on i686.",
        Build.QUADRUPLE: "Use real64, or real128 where you need more, in place of kind 10.",
    },
    changes=dict(C.changes)
    | {
        "fma": "put the product in parentheses here, as in (a*b) + c",
        "excess-precision": "assign the result to a volatile variable here",
        "byte-order": "use ibits and mvbits here, in place of transfer or equivalence",
        "word-size": "use integer(int64) here",
        "long-double": "use real64 or real128 here",
        "float-to-int": "check the range, and ieee_is_nan, before this conversion",
        "undefined-behaviour": "keep the operands within range here",
        "nan-bits": "test with ieee_is_nan here",
    },
    as_built=C.as_built,
    advice={
        "byte-order": "Open unformatted files with convert='little_endian', and look for transfer "
        "and equivalence.",
        "word-size": "Use integer(int64) in place of c_long, c_size_t and c_intptr_t.",
    },
)
