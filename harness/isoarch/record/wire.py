"""What passes between the controller and a session: a spec one way, events the other.

Events are a stream on the session's standard output, so one reader serves a local process, a
container and a remote host. Each is a line of JSON; a test's is followed by its values' bytes.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from isoarch.record.probes import TraceProbe
from isoarch.record.schema import to_json
from isoarch.record.variation import Variation

DEFAULT_TIMEOUT = 300.0
GREETING = b"\nisoarch events\n"
"""Whatever the interpreter prints before this is not ours."""
PLACE = "ISOARCH_PLACE"
"""Names the folder for a command's copy. All the sessions of a target get the same."""
PRIVATE = "ISOARCH_PRIVATE"
"""The folders that are a command's own, each with a slash and on a line."""
STDOUT, STDERR, STATUS = "standard output", "standard error", "exit status"
SCRUBBED = "<scrubbed>"
IGNORED = "--ignore"
"""The `where` of a command's stream or file that the user left out."""


@dataclass(frozen=True)
class Driver:
    """The program that compiles one kind of source."""

    title: str
    variable: str
    names: tuple[str, ...]
    """Those that builds call it by, the usual one first."""
    programs: dict[str, str]
    """Its own name, for each `compiler` that a profile may have."""
    suffixes: tuple[str, ...]


@dataclass(frozen=True)
class Toolchain:
    """A further language's programs, for one target."""

    language: str
    version: str
    scripts: dict[str, str]
    """The shell's text for each. They stand in one folder with `cc`."""
    variables: dict[str, str] = field(default_factory=dict)
    own: tuple[str, ...] = ()
    """The host's programs that it is made of, and folders of them, which end in a slash."""
    noise: tuple[str, ...] = ()
    """Patterns for what it prints of its own progress, timings and paths."""
    takes_flags: bool = False
    c_flags: tuple[str, ...] = ()
    """They let `cc` link its runtime."""
    obstacle: str = ""
    """Why it can't be had. Its programs then fail, and only say this."""


@dataclass(frozen=True)
class TargetFacts:
    """What the `target` fixture needs to know."""

    name: str
    device: str = "cpu"
    emulated: bool = False
    cflags: tuple[str, ...] = ()
    loader: tuple[str, ...] = ()
    """The command that runs a program of this target, where the kernel can't do that alone."""
    sysroot: str = ""
    compilers: str = ""
    """The root that its provisioned compilers stand in."""
    follower: str = ""
    """`shims/follow.c`, built for the programs that the kernel runs by itself."""
    guest_follower: str = ""
    """The same for those that our emulator runs."""
    machine: str = ""
    python: str = ""
    """Empty if it has none. A session that is given no `machine` fills both in with its own."""
    plain_cpu: tuple[str, ...] = ()
    """On a native target, the emulator that hides the CPU from the project's programs."""
    probe: str = ""
    """`record/probe.c`, built for an emulator that runs no Python."""
    toolchains: tuple[Toolchain, ...] = ()
    drivers: tuple[Driver, ...] = field(kw_only=True)


@dataclass(frozen=True)
class Command:
    """What `--run`, `--output` and `--build` ask for."""

    words: tuple[str, ...]
    outputs: tuple[str, ...] = ()
    builds: tuple[tuple[str, ...], ...] = ()
    test: str = "run::"
    """The id under which its values are reported."""
    scrubs: tuple[str, ...] = ()
    ignore_hidden: bool = False
    across: bool = False
    """Targets are compared, and so compiled files would always differ."""
    rebuilt: bool = False
    """Revisions are compared, and so would the files that it has our compiler make."""
    name: str = ""
    """What the settings call it. Its goldens go by this, or else by its words and its folder."""
    folder: str = ""
    """Where it runs, from the project's root."""
    as_set: bool = False
    """It is exactly as the settings give it, with no option added."""


@dataclass(frozen=True)
class Mode:
    """Where the values come from, if not only from the `golden` fixture."""

    asserts: bool = False
    command: Command | None = None
    ignored: tuple[str, ...] = ()
    """What `--ignore` leaves out: a command's files and streams, or lines and tests."""
    margin: float | None = None
    rtol: float = 0.0
    atol: float = 0.0
    has_goldens: bool = False
    """This work has goldens, or they are being accepted."""
    against: str = ""
    """The git revision that the working tree is compared with."""


@dataclass(frozen=True)
class Against:
    """What tells a side of `--against` whether a file outside its tree may be the project's."""

    checkout: str
    own: tuple[str, ...]
    """This side's tree, and the folder in which we provision and build."""
    packages: tuple[str, ...]
    """The names that the project may be installed under, as a wheel spells them."""
    rebuilds: bool
    """The change may have a part in a compiled program."""
    digests: tuple[str, ...]
    """Of the changed files, on both sides."""
    samples: tuple[tuple[str, tuple[int, ...]], ...]
    """Their names up to the first dot, each with hashes of some of its lines."""
    products: tuple[str, ...] = ()
    """The likely names of the project's programs and libraries."""


@dataclass(frozen=True)
class SessionSpec:
    """It travels as a pickle, and only ever from the controller to a session."""

    target: TargetFacts
    session: str = ""
    """The function that does its work, as `module:name`."""
    arguments: tuple[str, ...] = ()
    """For pytest. For another test runner, the tests that the user named."""
    builds: str = ""
    """The folder in which a command's builds are kept between runs, if they can be."""
    reports: tuple[str, ...] = ()
    """Where isoarch itself writes, which is no change to the sources."""
    keyword: str = ""
    """`-k`, for such a runner."""
    timeout: float = DEFAULT_TIMEOUT
    only: tuple[str, ...] | None = None
    """Run just these tests, in this order."""
    done: tuple[str, ...] = ()
    """Tests that an earlier session finished, or died of."""
    workers: int = 0
    """xdist workers, on each machine."""
    folder: str = ""
    """Where to start pytest, if not in the project's root."""
    relay: bool = False
    """The workers are on other machines, so this one says nothing of itself."""
    variation: Variation | None = None
    command: Command | None = None
    ignored: tuple[str, ...] = ()
    """As `Mode.ignored`."""
    without: tuple[str, ...] = ()
    """The modules that the target is meant to lack."""
    optional: bool = False
    """The target is unavailable, and no failure, if it lacks the command's language."""
    own_compiler: bool = False
    """The profile has another compiler or flags, so what they did not build tells nothing."""
    aliases: tuple[str, ...] = ()
    """The names that the command's words may have for the working folder."""
    host_programs: tuple[str, ...] = ()
    against: Against | None = None
    profile_variables: tuple[str, ...] = ()
    """The names of those that the profile sets."""
    system: dict[str, str] = field(default_factory=dict)
    """The target's versions of Python and libc, for a session on the host's Python."""
    session_variables: tuple[str, ...] = ()
    """Those that only the session's own Python needs, in order to start."""
    probes: dict[str, dict[str, TraceProbe]] = field(default_factory=dict)
    """By test, and then by the trace's name."""

    @property
    def follows_tests(self) -> bool:
        """Whether the programs that pytest's tests start are logged."""
        return bool(self.target.guest_follower or self.variation or self.against)


def send(stream: IO[bytes], event: str, blobs: Sequence[bytes] = (), **fields: Any) -> None:
    """Where a value's bytes come in several of `blobs`, the field `sizes` gives the values' own."""
    line = to_json({"event": event, "sizes": [len(blob) for blob in blobs], **fields})
    stream.write(line.encode("ascii") + b"\n")
    for blob in blobs:
        stream.write(blob)
    stream.flush()


def receive(stream: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Each event in turn. The caller reads an event's bytes before it asks for the next."""
    for line in stream:
        if line == GREETING[1:]:
            break
    for line in stream:
        if line.endswith(b"\n"):
            yield json.loads(line)


def chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        chunk = stream.read(min(size, 1 << 20))
        if not chunk:
            raise EOFError
        size -= len(chunk)
        yield chunk
