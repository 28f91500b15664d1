"""Go. Its programs make their own system calls, so no preloaded library reaches them.

Where one must be reached, a few lines of the standard library are replaced, by `-overlay`.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from isoarch import shims
from isoarch.provision import cache
from isoarch.provision.languages.base import ONLY_PRIVATE, Build, Language, Site, Switch
from isoarch.record.wire import Toolchain
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.target import Unavailable

PROBES, ROUNDED = "ISOARCH_GO_PROBES", "ISOARCH_GO_ROUNDED"
"""They name a folder for a probed build's sources and sites, and a file of lines not to fuse."""
_PROBE_SOURCES = Path(shims.__file__).parent / "probe/go"
_PURE = {"CGO_ENABLED": "0"}
_UNFUSED = Switch("ISOARCH_GO_UNFUSED", "with no multiply and add fused")
_SEEDED = Switch("ISOARCH_GO_SEEDED", "with its maps, clock and entropy held still")
_NOISE = (
    r"^go: downloading \S+ v\S+\n",
    r"\t\d+\.\d{3}s(?=$|\tcoverage: | \[no tests to run\])",
)
_READS_THE_SEED = """
func init() {
	var level uint64
	for _, digit := range []byte(gogetenv("ISOARCH_HASH_SEED")) {
		level = 10*level + uint64(digit-'0')
	}
	mixed := level * 0x9e3779b97f4a7c15
	// The low three bits say where a small map starts to iterate, so eight levels give every order.
	%s = (mixed^mixed>>29)&^7 | (level+7)&7
}
"""
# As shims/clock.c and shims/entropy.c do for other programs.
_HELD = """package syscall

import "sync/atomic"

var isoarchReadings, isoarchDraws uint32

func isoarchSetting(name string) (n int64, isSet bool) {
	text, isSet := Getenv(name)
	for _, digit := range []byte(text) {
		n = 10*n + int64(digit-'0')
	}
	return
}

// As shims/follow.c writes its log.
func IsoarchLogHeld() {
	folder, isSet := Getenv("ISOARCH_LOG")
	self := make([]byte, 4096)
	n, failure := Readlink("/proc/self/exe", self)
	if !isSet || failure != nil {
		return
	}
	log, failure := Open(folder+"/log", O_WRONLY|O_CREAT|O_APPEND|O_CLOEXEC, 0666)
	if failure == nil {
		Write(log, []byte("held\\x00"+string(self[:n])+"\\x00\\x00\\x00\\x00"))
		Close(log)
	}
}

func IsoarchNow(sec int64, nsec int32) (int64, int32) {
	if start, isSet := isoarchSetting("ISOARCH_CLOCK_START"); isSet {
		count := atomic.AddUint32(&isoarchReadings, 1)
		return start + int64(count/1000), int32(count%1000) * 1e6
	}
	return sec, nsec
}

func IsoarchRandom(own uint64) uint64 {
	stream, isSet := isoarchSetting("ISOARCH_ENTROPY")
	if !isSet {
		return own
	}
	h := (uint64(stream)<<32 + uint64(atomic.AddUint32(&isoarchDraws, 1))) * 0x9e3779b97f4a7c15
	h = (h ^ h>>32) * 0xd6e8feb86659fd93
	return h ^ h>>29
}

func IsoarchFill(bytes []byte) bool {
	for i := range bytes {
		bytes[i] = byte(IsoarchRandom(0))
	}
	_, isSet := Getenv("ISOARCH_ENTROPY")
	return isSet
}
"""
_DRAWS = (r"(?<!func )\b(runtime_(fast)?rand(64)?|fastrand64)\(\)", r"held.IsoarchRandom(\g<0>)")
_HELD_CALLS = {
    "time/time.go": (
        r"func Now\(\) Time \{\n\tsec, nsec, mono := .*",
        r"func init() { held.IsoarchLogHeld() }; \g<0>; sec, nsec = held.IsoarchNow(sec, nsec)",
    ),
    "internal/syscall/unix/getrandom.go": (
        r"func GetRandom\(p .*",
        r"\g<0> if held.IsoarchFill(p) { return len(p), nil }",
    ),
    **dict.fromkeys(("math/rand/rand.go", "math/rand/v2/rand.go"), _DRAWS),
}
# A shell loads the follower, which then starts the program under its emulator and logs it.
_STARTS_BY_A_SHELL = """
func forkExec(path string, argv []string, attr *ProcAttr) (int, error) {
	file := path
	if attr != nil && attr.Dir != "" && path != "" && path[0] != '/' {
		file = attr.Dir + "/" + path
	}
	var status Stat_t
	runs := Stat(file, &status) == nil && status.Mode&S_IFMT == S_IFREG && Access(file, 1) == nil
	if !runs || attr == nil || len(argv) == 0 || len(isoarchVariables) < 2 {
		return plainForkExec(path, argv, attr)
	}
	with := *attr
	with.Env = append(append([]string{}, attr.Env...), isoarchVariables...)
	if path[0] != '/' {
		path = "./" + path
	}
	words := append([]string{"bash", "-c", `exec -a "$0" "$@"`, argv[0], path}, argv[1:]...)
	return plainForkExec(%s, words, &with)
}

var isoarchVariables = func() (found []string) {
	for _, entry := range Environ() {
		if len(entry) > 8 && (entry[:8] == "ISOARCH_" || entry[:5] == "QEMU_") {
			found = append(found, entry)
		}
	}
	preload, _ := Getenv("ISOARCH_PRELOAD")
	return append(found, "LD_PRELOAD="+preload)
}()
"""
_INSTALLS = """if [ "$1" = install ] || [ "$1$3" = -Cinstall ]; then
    folder=$(%s env GOBIN) roots=$(%s env GOPATH)
    only_private "${folder:-${roots%%%%:*}/bin}" "Use go build -o, with a path inside."
fi"""
_WITH_PROBES = """case " $1 $3 " in *" build "*|*" run "*|*" test "*|*" install "*)
    overlay=$(%s "$@") || exit
    export GOFLAGS="$GOFLAGS -overlay=$overlay -vet=off -toolexec=${0%%/*}/go-generic"
esac"""
# Probes are generic functions, which the module's own version of Go may lack.
_WITH_GENERICS = """case "$*" in */compile\\ *"$%s"/*)
    for word; do
        shift
        case $word in -lang=go1.?|-lang=go1.1[0-7]) word=-lang=go1.18;; esac
        set -- "$@" "$word"
    done
esac
exec "$@\""""
Patches = Iterator[tuple[Path, str]]


def _seeded_maps(source: Path) -> Patches:
    """A map's order follows the process's keys, its own seed, and where each iteration starts."""
    swiss = sorted(source.glob("internal/runtime/maps/*.go"))
    own = "IsoarchSeed" if swiss else "isoarchSeed"
    for path in swiss or sorted(source.glob("runtime/map*.go")):
        text = re.sub(r", (uintptr\(h\.hash0\)|m\.seed)\)", f", uintptr({own}))", _read(path))
        text = re.sub(r"(\br :?= uintptr\(|Offset = )(fast)?rand(64)?\(\)", rf"\1{own}", text)
        if text != _read(path):
            yield path, text + (f"\nvar {own} uint64\n" if path.name == "map.go" else "")
    text = _read(path := source / "runtime/alg.go")
    text = re.sub(r"\bbootstrapRand\(\)", "(uint64(i+1) * 0x9e3779b97f4a7c15)", text)
    fill = r"{ key := \1; for i := range key { key[i] = byte(i*167 + 13) } }"
    text = re.sub(r"\bgetRandomData\((.*)\)$", fill, text, flags=re.MULTILINE)
    if swiss:
        text = text.replace("\nimport (\n", '\nimport (\n\tisoarch "internal/runtime/maps"\n', 1)
    yield path, text + _READS_THE_SEED.replace("%s", f"isoarch.{own}" if swiss else own)


def _held_clock_and_entropy(source: Path) -> Patches:
    yield source / "syscall/isoarch_held.go", _HELD
    for name, (pattern, replacement) in _HELD_CALLS.items():
        if (path := source / name).exists():
            text, count = re.subn(pattern, replacement, _read(path))
            if count:
                yield path, re.sub(r"\npackage \w+", r'\g<0>; import held "syscall"', text, count=1)


def _followed_children(source: Path) -> Patches:
    text = _read(path := source / "syscall/exec_unix.go")
    if (bash := shutil.which("bash")) and "\nfunc forkExec(" in text:
        text = text.replace("\nfunc forkExec(", "\nfunc plainForkExec(")
        yield path, text + _STARTS_BY_A_SHELL % json.dumps(bash)


def _without_routine_signals(source: Path) -> Patches:
    """A signal under qemu-i386 7.2 crashes Go's threads, and Go takes these two all the time."""
    text = _read(path := source / "runtime/signal_unix.go")
    yield path, text.replace("preemptMSupported = true", "preemptMSupported = false")
    text = _read(path := source / "runtime/sigtab_linux_generic.go")
    yield path, re.sub(r'\{[^{}]*(, "SIGCHLD)', r"{0\1", text)


def _probes_runtime(source: Path) -> Patches:
    for path in sorted(_PROBE_SOURCES.glob("runtime/*.go")):
        yield source / "container/ring" / f"isoarch_{path.name}", _read(path)


def _instrumenter(site: Site, go: str, variables: dict[str, str], version: str) -> Path:
    """The Go that is in use builds it, since it reads what that compiles."""
    sources = sorted(_PROBE_SOURCES.glob("instrument/*.go"))

    def build(folder: Path) -> None:
        env = {name: text for name, text in os.environ.items() if not name.startswith("GO")}
        try:
            run([go, "build", "-o", folder / "instrument", *sources], env=env | variables | _PURE)
        except CommandFailed as error:
            raise Unavailable(f"probes need Go 1.19 or later: {error}") from None

    entry = cache.entry("go-instrument", version, list(map(_read, sources)))
    return cache.provide(entry, build, site.progress) / "instrument"


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _overlay(site: Site, patches: Iterable[tuple[Path, str]]) -> Path:
    texts = dict(patches)
    entry = cache.entry("go-overlay", texts)

    def build(folder: Path) -> None:
        for number, text in enumerate(texts.values()):
            (folder / f"{number}.go").write_text(text, encoding="utf-8")
        places = {str(path): f"{entry}/{number}.go" for number, path in enumerate(texts)}
        (folder / "overlay.json").write_text(json.dumps({"Replace": places}))

    return cache.provide(entry, build, site.progress) / "overlay.json"


def _toolchain(site: Site) -> Toolchain:
    """Any Go builds for every target, so the user's always serves."""
    go, variables = shutil.which("go"), {}
    if not go:
        variables["GOROOT"] = str((site.unpacked("go", ("golang-go",)) / "usr/lib/go").resolve())
        go = f"{variables['GOROOT']}/bin/go"
    asked = [go, "env", "GOROOT", "GOMODCACHE", "GOVERSION", "CGO_ENABLED", "GOFLAGS", "CGO_CFLAGS"]
    said = site.answer(asked, variables)
    root, modules, version, cgo, theirs, cflags = (*said.split("\n"), *[""] * 5)[:6]
    source, env = Path(root, "src"), site.profile.env
    # go lets nothing be replaced in a toolchain that it fetched for itself.
    in_modules = bool(modules) and source.is_relative_to(modules)
    patchable = (source / "runtime/alg.go").is_file() and not in_modules
    # A cached result is not a run.
    flags = ["-count=1"]
    held = patchable and _SEEDED.variable in env
    patches = [*_seeded_maps(source), *_held_clock_and_entropy(source)] if held else []
    is_followed = site.emulated or site.between_revisions
    patches += _followed_children(source) if patchable and is_followed else []
    signals_crash = site.emulated and site.arch.machine == "i686"
    patches += _without_routine_signals(source) if patchable and signals_crash else []
    flags += [f"-overlay={_overlay(site, patches)}"] if patches else []
    if _UNFUSED.variable in env:
        if not re.match(r"go1\.1\d\b", version):
            flags.append("-gcflags=all=-d=fmahash=n")
        elif site.arch.fma:
            flags.append("-gcflags=all=-d=softfloat")
    defaults = {}
    if site.is_cross:
        # Go would turn cgo off, and so build another program than the reference's.
        defaults = {"GOARCH": site.arch.goarch, "GOARM": "7", "CGO_ENABLED": cgo}
    if site.profile.cflags:
        # Go's cache can't see the flags that our `cc` adds.
        digest = hashlib.sha256(repr(site.profile.cflags).encode()).hexdigest()[:12]
        variables["CGO_CFLAGS"] = f"{cflags} -DISOARCH_{digest}"
    lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    lines += [f'export {name}="${{{name}:-{value}}}"' for name, value in defaults.items()]
    # go starts a program unseen, and can't start the target's. A shell does both.
    ours = f"-exec=${{0%/*}}/go-runner {' '.join(flags)}"
    lines.append(f'export GOFLAGS="${{GOFLAGS:-{theirs}}} {ours}"')
    lines += [ONLY_PRIVATE, _INSTALLS % (shlex.quote(go), shlex.quote(go))]
    scripts = {"go-runner": 'exec "$@"'}
    own = (go, *([f"{root}/bin/go", f"{root}/pkg/tool/"] if root else []))
    if PROBES in env:
        if not patchable:
            raise Unavailable("probes can't be put in with a Go that go fetched for itself")
        tool = str(_instrumenter(site, go, variables, version))
        overlay = _overlay(site, [*patches, *_probes_runtime(source)])
        lines.append(_WITH_PROBES % shlex.join([tool, go, str(overlay), env[PROBES]]))
        scripts["go-generic"], own = _WITH_GENERICS % PROBES, (*own, tool)
    scripts["go"] = "\n".join([*lines, f'exec {shlex.quote(go)} "$@"'])
    running = {}
    if signals_crash:
        # Under qemu 7.2, the signal by which Go interrupts a goroutine crashes the program.
        given = env.get("GODEBUG", os.environ.get("GODEBUG", ""))
        running["GODEBUG"] = f"asyncpreemptoff=1,{given}".rstrip(",")
    return Toolchain("Go", version.removeprefix("go"), scripts, running, own=own, noise=_NOISE)


GO = Language(
    name="Go",
    sources=re.compile(r"\.go$"),
    mention=re.compile(r"(\bgo|\$[({]?GO\w*[)}]?)\W{1,4}(build|run|test|install|generate|vet)\b"),
    toolchain=_toolchain,
    programs=("go",),
    switches={Build.UNFUSED: _UNFUSED},
    held=_SEEDED,
    remedies={
        Build.UNFUSED: "Convert each product before you add it, as in float32(a*b) + c, which Go "
        "never fuses. Call math.FMA where you want it.",
        Build.SIGNED_CHAR: "Convert a C.char to int8 or byte before you widen it.",
    },
    as_built=lambda arch, compiler, flags: dataclasses.replace(arch, excess_precision=False),
    changes={
        "fma": "convert each product to its own type here, as in float64(a*b) + c",
        "hash-seed": "sort the map's keys in a slice, and range over that here",
        "byte-order": "use binary.LittleEndian or binary.BigEndian here",
        "word-size": "use int64 or uint64 here, in place of int, uint or uintptr",
        "char-sign": "convert the C.char to byte or int8 first here",
        "float-to-int": "check the range, and math.IsNaN, before this conversion",
        "nan-bits": "replace a NaN with math.NaN() here",
        "signed-zero": "add 0 to this result",
        "libm": "call a function of your own here, as this one differs between targets",
        "simd": "take the same path on every CPU here",
        "directory-order": "use os.ReadDir here, which sorts the names",
        "address-order": "use an index or an id here, in place of the address",
        "clock": "take the time from SOURCE_DATE_EPOCH here, or leave it out",
        "random": "draw from rand.New(rand.NewSource(1)) here",
    },
    advice={
        "hash-seed": "Collect the map's keys in a slice, sort it, and range over that.",
        "byte-order": "State the order with binary.LittleEndian, not unsafe or NativeEndian.",
        "word-size": "Use int64 and uint64 in place of int, uint and uintptr.",
        "path": "Make paths relative to the project, build with -trimpath, or mask them with "
        "--scrub.",
    },
)
