"""The host's programs that may run for an emulated target: they only build, run or move data."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from isoarch.copying import is_environment

SHELLS = frozenset({"sh", "dash", "bash", "zsh", "ksh", "mksh"})
START_NOTHING = frozenset({"ldconfig", "ldconfig.real"})
"""These may be static. Any other that is could start programs unseen."""
_GROUPS = (
    # Builds and test runners
    "make gmake ninja cmake ctest meson ccache pkg-config pkgconf m4 bison flex libtool",
    "lit llvm-lit FileCheck not count split-file bats",
    # binutils that only read or repack
    "gcc-ar gcc-ranlib gcc-nm ar ranlib nm objcopy objdump readelf size strings strip c++filt ldd",
    # coreutils, but for `factor` and `shuf`
    "[ arch b2sum base32 base64 basename basenc cat chgrp chmod chown cksum comm coreutils cp",
    "csplit cut date dd df dir dircolors dirname du echo env expand expr false fmt fold groups",
    "head hostid id install join link ln logname ls md5sum mkdir mkfifo mktemp mv nice nl nohup",
    "nproc numfmt od paste pathchk pr printenv printf pwd readlink realpath rm rmdir seq sha1sum",
    "sha224sum sha256sum sha384sum sha512sum sleep sort split stat stdbuf stty sum sync tac tail",
    "tee test timeout touch tr true truncate tsort tty uname unexpand uniq unlink wc whoami yes",
    # Text and archives
    "sed awk gawk mawk grep egrep fgrep diff diff3 cmp patch find xargs file hexdump xxd rev",
    "column iconv shasum tar gzip gunzip bzip2 xz zstd zip unzip cpio rsync",
    # Processes, and questions about the machine
    "time setsid flock taskset kill ps pgrep which tput getconf getopt hostname locale lscpu",
    "dpkg-architecture",
)
_NAMES = SHELLS | START_NOTHING | {name for group in _GROUPS for name in group.split()}
_VARIANTS = re.compile(r"git(-.*)?|(FileCheck|not|count|split-file|lit)-\d+")
_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/opt/", "/nix/store/")


def is_tool(path: str, own: Iterable[Path]) -> bool:
    """Going by its name, if it is installed. The folders in `own` hold the user's programs."""
    name, parents = os.path.basename(path), Path(path).parents
    if name not in _NAMES and not _VARIANTS.fullmatch(name):
        return False
    if any(map(is_environment, parents)):
        return True
    searched = os.environ.get("PATH", "").split(os.pathsep)
    installed = path.startswith(_SYSTEM) or "-packages/" in path or str(parents[0]) in searched
    return installed and set(own).isdisjoint(parents)
