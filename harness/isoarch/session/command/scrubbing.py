"""Taking out of a command's values what isoarch brought in, and what `--scrub` names."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from isoarch.record import environment
from isoarch.record.wire import SCRUBBED, TargetFacts
from isoarch.session.build_tools import EMULATOR

_PLACE = b"/isoarch"
_MAX_LOG_BYTES = 16 << 20
_CROSS_TOOL = re.compile(
    rb"(?:/[\w/.+-]*/)?\b\w+-linux-gnu\w*-(gcc|g\+\+|as|ld|ar|nm|objcopy|ranlib|strip)(?:-\d+)?\b"
    rb"|/usr/bin/(as|ld|ar|nm|objcopy|ranlib|strip)\b"
)
_EMULATORS_NOTICE = re.compile(rb"qemu: uncaught target signal \d+ \(.*\) - core dumped\n")
"""The test's status tells of the signal, as it does where there is no emulator."""
_RUNNERS_TIMES = re.compile(
    rb"^( *\d+/\d+ Test +#\d+: .*?|Total Test time \(real\) =|.* =(?=.* sec\*proc \()) +[\d.]+ sec"
    rb"|^(Testing Time:|(?:=+ )?\d+ (?:passed|skipped)(?:, \d+ \w+)* in|Ran \d+ tests? in) [\d.]+s"
    rb"|^( *\d+/\d+ .* (?:OK|SKIP|EXPECTEDFAIL)) +[\d.]+s"
    rb"|^(\[(?:       OK |  FAILED  |  SKIPPED |-{10}|={10})\] .*) \(\d+ ms(?: total)?\)$",
    re.MULTILINE,
)
"""The lines in which ctest, lit, pytest, unittest, meson and GoogleTest say how long they took."""


class Scrubber:
    def __init__(self, facts: TargetFacts, place: Path, patterns: Sequence[str]) -> None:
        self._place, self._patterns = os.fsencode(place), [re.compile(p, re.M) for p in patterns]
        self._roots = [os.fsencode(root) for root in (facts.sysroot, facts.compilers) if root]
        self._noise = [re.compile(p.encode(), re.M) for t in facts.toolchains for p in t.noise]
        self._versions: dict[bytes, bytes] | None = None
        self.keeps_times = False

    def scrubbed(self, data: bytes, *, compiled: bool) -> bytes:
        """`compiled` says that the command called our compiler, which may have named itself."""
        if b"\0" in data:
            # A path of the same length leaves a binary whole.
            return data.replace(self._place, _PLACE.ljust(len(self._place), b"/"))
        data = data.replace(self._place, _PLACE)
        # Looking for a word is several times quicker than for a pattern, which matters on 100 MB.
        if b"/isoarch/run/tools/" in data:
            data = re.sub(rb'/isoarch/run/tools/%b"?[ ;]"?' % EMULATOR.encode(), b"", data)
        if b"qemu: uncaught target signal" in data:
            data = _EMULATORS_NOTICE.sub(b"", data)
        if len(data) < _MAX_LOG_BYTES and not self.keeps_times:
            data = _RUNNERS_TIMES.sub(lambda found: found[found.lastindex or 0], data)
            for noise in self._noise:
                data = noise.sub(b"", data)
        for root in self._roots:
            data = data.replace(root, b"")
        if compiled:
            for version, name in self._compilers().items():
                data = data.replace(version, name)
            data = _CROSS_TOOL.sub(lambda found: found[1] or found[2], data)
        return data

    def masked(self, data: bytes) -> bytes:
        if not self._patterns or b"\0" in data:
            return data
        text = data.decode(errors="surrogateescape")
        for pattern in self._patterns:
            text = pattern.sub(lambda found: SCRUBBED if found[0] else "", text)
        return text.encode(errors="surrogateescape")

    def _compilers(self) -> dict[bytes, bytes]:
        if self._versions is None:
            tools = Path(os.fsdecode(self._place), "run/tools")
            lines = {name: environment.first_line([str(tools / name)]) for name in ("cc", "c++")}
            known = {line: name for name, line in lines.items() if re.search(r"\d", line)}
            self._versions = {line.encode(): name.encode() for line, name in known.items()}
        return self._versions
