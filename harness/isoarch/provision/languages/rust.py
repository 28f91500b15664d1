"""Rust, with cargo or rustc."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from isoarch.provision import cache, debian
from isoarch.provision.languages.base import ONLY_PRIVATE, Build, Language, Site
from isoarch.record.wire import Toolchain
from isoarch.session.command import probed_rustc
from isoarch.targets.arches import Arch
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.target import Unavailable

_PROBE_SOURCES = Path(__file__).parents[2] / "shims/probe"
_PROGRAMS = ("cargo", "rustc", "rustdoc")
_NOISE = (
    r"^ +(Compiling|Checking|Fresh|Documenting|Downloaded|Adding) [\w-]+ v\d\S*( \(.*\))?\n",
    r"^    Finished \S+ (profile )?\[.*\] target\(s\) in [\dm. ]+s\n",
    r"^(    Blocking waiting for file lock on .*|    Updating .* index| Downloading crates ...)\n",
    r"^     Locking \d+ packages? to .*\n",
    r"(?<=^     Running `)\S+/tools/cargo-runner ",
    r"/\.cross/\w+-unknown-linux-\w+",
    r"-[0-9a-f]{16}(?=\)$)",
    r"(?<= filtered out); finished in [\d.]+s$",
)
_CROSS_DOC_TESTS = (
    "CARGO_UNSTABLE_DOCTEST_XCOMPILE=true __CARGO_TEST_CHANNEL_OVERRIDE_DO_NOT_USE_THIS=nightly"
)
_RUNNER = '[ -z "$ISOARCH_RUN_LOG" ] || export ISOARCH_LOG="$ISOARCH_RUN_LOG"\nexec "$@"'
_CARGO = r"""
action= folder= manifest= theirs= last= rest= settings=
root=${CARGO_INSTALL_ROOT:-${CARGO_HOME:-$HOME/.cargo}}
for word; do
    shift
    case $rest$last in
        --target-dir) folder=$word last=; continue;;
        --manifest-path) manifest=$word;;
        --root) root=$word;;
        --config) case $word in *target-dir*|*.toml) settings=$word;; esac;;
    esac
    case $rest$word in
        --) rest=passed;;
        --target-dir) last=$word; continue;;
        --target-dir=*) folder=${word#*=}; continue;;
        --manifest-path=*) manifest=${word#*=};;
        --root=*) root=${word#*=};;
        --config=*target-dir*|--config=*.toml) settings=${word#*=};;
        --target|--target=*) theirs=1;;
        [-+]*) ;;
        *) case $last in --color|--config|-Z|-C) ;; *) : "${action:=$word}";; esac;;
    esac
    last=$word
    set -- "$@" "$word"
done
[ -z "$folder" ] || export CARGO_TARGET_DIR="$folder"
case $action in
    ''|metadata|version|help) ;;
    install|uninstall) case " $* " in *" --list "*) ;; *)
        only_private "$root" "Give it a --root inside."
    esac;;
    *) folder=$(real metadata --no-deps --format-version=1 ${settings:+"--config=$settings"} \
        ${manifest:+"--manifest-path=$manifest"} 2> /dev/null |
        sed -n 's/.*"target_directory":"\([^"]*\)".*/\1/p')
esac
only_private "$folder" "Give it a --target-dir inside."
"""
# cargo keeps a cross build in TARGET_DIR/TRIPLE. So TARGET_DIR becomes a hidden folder for the
# host's part, in which TRIPLE leads back to the usual one.
_CROSS_CARGO = r"""
case ${ISOARCH_BUILD_LOG:+$action} in build|b|check|c|test|t|run|r|bench|doc|d|rustc|install)
    # What cargo starts is part of a build, until it starts a test or a program by the runner.
    export ISOARCH_RUN_LOG="$ISOARCH_LOG" ISOARCH_LOG="$ISOARCH_BUILD_LOG"
esac
case $theirs$action in ''|1*|clean|metadata|install) ;; *)
    if [ -n "$folder" ]; then
        export CARGO_TARGET_DIR="${folder%/.cross}/.cross"
        mkdir -p "$CARGO_TARGET_DIR"
        [ -L "$CARGO_TARGET_DIR/$CARGO_BUILD_TARGET" ] ||
            ln -sn .. "$CARGO_TARGET_DIR/$CARGO_BUILD_TARGET" 2> /dev/null
    fi
esac
"""


@dataclass(frozen=True)
class _Install:
    commands: dict[str, str]
    """A shell command for each of the programs."""
    own: tuple[str, ...]
    version: str
    variables: str = ""
    """Shell assignments that cargo needs."""


def triple(arch: Arch) -> str:
    return arch.rust or arch.triplet.replace("-linux", "-unknown-linux")


def _users(site: Site, arches: tuple[Arch, ...]) -> _Install | None:
    """If it has the standard library for all of these."""
    found = {name: path for name in _PROGRAMS if (path := shutil.which(name))}
    root = "rustc" in found and site.answer([found["rustc"], "--print", "sysroot"])
    if not root or not all(any(Path(root).glob(f"lib/rustlib/{triple(a)}/lib/*")) for a in arches):
        return None
    own = (*found.values(), *(f"{root}/bin/{name}" for name in found), f"{root}/lib/rustlib/")
    version = site.answer([found["rustc"], "--version"]).removeprefix("rustc ")
    return _Install({name: shlex.quote(path) for name, path in found.items()}, own, version)


def _is_in_debian(arch: Arch) -> bool:
    return bool(arch.debian) and debian.suite() not in arch.only_cross_in


def _debians(site: Site) -> _Install:
    # In Debian 12, the usual packages are too old for most crates.
    web = "-web" if debian.suite() == "bookworm" else ""
    library = f"libstd-rust{web}-dev"
    # A library serves only its own compiler, and not every architecture gets each update.
    served = list(filter(_is_in_debian, site.compared))
    newest, *others = (
        debian.offered(a.debian, library, site.progress) for a in (site.host, *served)
    )
    version = next((v for v in newest if all(v in each for each in others)), None)
    if version is None:
        names = ", ".join(sorted(arch.machine for arch in served))
        raise Unavailable(f"Debian {debian.suite()} has no one version of Rust for {names}.")
    packages = tuple(f"{name}={version}" for name in (f"rustc{web}", f"cargo{web}", library))
    root = site.unpacked("rust", packages, _PROGRAMS)

    def build(folder: Path) -> None:
        if site.is_cross:
            label = f"Rust for {site.arch.machine}"
            debian.unpack_alone(site.arch.debian, {library: version}, folder, label, site.progress)
        (rustlib := folder / "usr/lib/rustlib").mkdir(parents=True, exist_ok=True)
        for link in (path for path in rustlib.glob("*/lib/*") if not path.exists()):
            link.unlink()
        (rustlib / triple(site.host)).symlink_to(root / "usr/lib/rustlib" / triple(site.host))

    entry = cache.entry(f"rust-library-{site.arch.machine}", root, version)
    sysroot = cache.provide(entry, build, site.progress)
    commands = {name: f"{root}/usr/bin/{name}" for name in _PROGRAMS}
    for name in ("rustc", "rustdoc"):
        commands[name] += f" --sysroot={sysroot}/usr"
    # It would take the loader that starts it for itself.
    variables = 'CARGO="$0" RUSTC="$tools/rustc" RUSTDOC="$tools/rustdoc"'
    return _Install(commands, (f"{root}/",), f"{version.partition('+')[0]} (Debian)", variables)


def _install(site: Site) -> _Install:
    # An architecture for which there is no Rust at all does not affect the choice.
    wanted = tuple(a for a in site.compared if _is_in_debian(a) or _users(site, (a,)))
    if site.arch in wanted and (found := _users(site, wanted)):
        return found
    if _is_in_debian(site.arch):
        return _debians(site)
    if found := _users(site, (site.arch,)):
        return found
    raise Unavailable(
        f"Debian {debian.suite()} has no Rust for {site.arch.machine}; "
        f"`rustup target add {triple(site.arch)}` gives your own one."
    )


def _probes_runtime(site: Site, install: _Install) -> Path:
    table, library = _PROBE_SOURCES / "table.c", _PROBE_SOURCES / "rust/lib.rs"

    def build(folder: Path) -> None:
        cc = ["cc"] if site.is_cross else site.host_compiler()
        env = {**os.environ, **site.variables, "RUSTC_BOOTSTRAP": "1"}
        options = ["--crate-name=isoarch_probe", "--crate-type=rlib", "--edition=2021", "-O"]
        options += [f"--target={triple(site.arch)}"] if site.is_cross else []
        options += [f"--out-dir={folder}", f"-Lnative={folder}", "-lstatic=table"]
        try:
            run([*cc, "-c", "-O2", "-fPIC", "-D_FILE_OFFSET_BITS=64", table], env, folder)
            run(["ar", "rc", "libtable.a", "table.o"], env, folder)
            # The project's folder may choose the compiler's version.
            run([*shlex.split(install.commands["rustc"]), library, *options], env, site.folder)
        except CommandFailed as error:
            raise Unavailable(f"probes need Rust 1.76 or later: {error}") from None

    texts = [path.read_bytes() for path in (table, *sorted(library.parent.glob("*.rs")))]
    entry = cache.entry(
        f"rust-probes-{site.arch.machine}", install.commands, install.version, texts
    )
    return cache.provide(entry, build, site.progress)


def _toolchain(site: Site) -> Toolchain:
    install = _install(site)
    scripts = {name: f'exec {command} "$@"' for name, command in install.commands.items()}
    settings, helpers = install.variables, []
    if probes := site.profile.env.get(probed_rustc.PROBES):
        helpers = [sys.executable, os.path.realpath(sys.executable)]
        runtime = str(_probes_runtime(site, install))
        words = [
            sys.executable,
            "-IS",
            probed_rustc.__file__,
            probes,
            runtime,
            f"{site.is_cross:d}",
        ]
        scripts["rustc"] = f'exec {shlex.join(words)} {install.commands["rustc"]} -- "$@"'
        settings += ' RUSTC="$tools/rustc"'
        if "rustdoc" in scripts:
            scripts["rustdoc"] += f" -Ldependency={shlex.quote(runtime)}"
            settings += ' RUSTDOC="$tools/rustdoc"'
    if site.is_cross:
        target, host = triple(site.arch), triple(site.host)
        settings += f' CARGO_BUILD_TARGET={target} RUSTC="$tools/plain-rustc"'
        settings += ' HOST_CC="$tools/host-cc" HOST_CXX="$tools/host-c++" PKG_CONFIG_ALLOW_CROSS=1'
        for each, linker in ((target, "cc"), (host, "host-cc")):
            name = f"CARGO_TARGET_{each.upper().replace('-', '_')}"
            settings += f' {name}_LINKER="$tools/{linker}" {name}_RUNNER="$tools/cargo-runner"'
        path = shlex.quote(os.environ.get("PATH", os.defpath))
        for name, words in (("host-cc", site.host_compiler()), ("host-c++", ["c++"])):
            scripts[name] = f'PATH={path} exec {shlex.join(words)} "$@"'
        scripts["cargo-runner"] = _RUNNER
        if re.match(r"1\.([0-7]\d|8[0-8])\.", install.version) and "rustdoc" in scripts:
            # Before 1.89, cargo leaves doc tests out of a cross build unless it is a nightly one.
            settings += f' {_CROSS_DOC_TESTS} RUSTDOC="$tools/rustdoc"'
            scripts["rustdoc"] = f"RUSTC_BOOTSTRAP=1 {scripts['rustdoc']}"
        scripts["plain-rustc"] = scripts["rustc"]
        chosen = f'case " $* " in *" --target"[\\ =]*) ;; *) set -- "$@" --target={target};; esac'
        scripts["rustc"] = f"{chosen}\n{scripts['rustc']}"
    if cargo := install.commands.get("cargo"):
        scripts["cargo"] = "\n".join(
            [
                f"tools=${{0%/*}}\nexport {settings}" if settings else "",
                f'{ONLY_PRIVATE}\nreal() {{ {cargo} "$@"; }}{_CARGO}',
                _CROSS_CARGO if site.is_cross else "",
                scripts["cargo"],
            ]
        )
    helpers += site.parts_of(site.host_compiler()) if site.is_cross else ()
    own = (*install.own, *helpers)
    return Toolchain("Rust", install.version, scripts, own=own, noise=_NOISE)


RUST = Language(
    name="Rust",
    sources=re.compile(r"\.rs$"),
    mention=re.compile(r"\b(cargo|rustc|maturin|setuptools[-_]rust)\b|\bproject\(.*'rust'", re.I),
    toolchain=_toolchain,
    programs=_PROGRAMS,
    # rustc never fuses, reorders a sum or leaves an overflow undefined, so nothing is rebuilt.
    remedies={
        Build.UNFUSED: "Call mul_add on every target, or on none.",
        Build.OFF_X87: "On i686, build with -C target-feature=+sse2.",
        Build.SIGNED_CHAR: "Cast a c_char to i8 or u8 before you widen it.",
    },
    changes={
        "hash-seed": "use a BTreeMap or BTreeSet, or sort the keys before you iterate here",
        "seed": "use a BTreeMap or BTreeSet here, or a hasher with fixed keys",
        "hashed": "feed the hasher to_le_bytes() of integers of a fixed width here",
        "byte-order": "use to_le_bytes or from_le_bytes here, and no other conversion",
        "word-size": "use u64 in place of usize here",
        "char-sign": "cast the c_char to u8 or i8 first here",
        "nan-bits": "replace a NaN with the constant NAN here",
        "signed-zero": "add 0.0 to this result",
        "libm": "call the libm crate's function here",
        "excess-precision": "use the libm crate here, and build with -C target-feature=+sse2",
        "fma": "call mul_add on every target here, or on none",
        "simd": "take the same path on every CPU here",
        "directory-order": "collect the entries and sort them by name here",
        "arrival": "send an index with each result, and sort by it here",
        "address-order": "use an index or an id here, in place of the address",
        "clock": "take the time from SOURCE_DATE_EPOCH here, or leave it out",
        "random": "draw from a generator with a fixed seed here",
        "threads": "split the work into chunks of a fixed size here",
    },
    advice={
        "hash-seed": "Use a BTreeMap or BTreeSet, which is ordered, or sort the keys of the "
        "HashMap before iterating.",
        "byte-order": "State the order once, with to_le_bytes and from_le_bytes. Look for "
        "to_ne_bytes, to_le, transmute, or a Hasher that is fed integers.",
        "word-size": "Use u64 in place of usize. Hash also feeds each length as a usize.",
        "libm": "Use the libm crate, whose exp, ln and sin are the same everywhere.",
        "path": "Make paths relative to the project, build with --remap-path-prefix, or mask them "
        "with --scrub.",
    },
)
