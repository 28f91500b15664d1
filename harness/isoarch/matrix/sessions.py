"""Running tests on one target, in as many sessions as it takes for each to have a result."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from isoarch.matrix.ledger import Ledger
from isoarch.matrix.transcript import Transcript
from isoarch.matrix.watch import run_session
from isoarch.record.blobs import BlobFile
from isoarch.record.wire import SessionSpec
from isoarch.targets.target import Conditions, PreparedTarget, Progress, Unavailable
from isoarch.work import Request, work_of


def run_tests(
    target: PreparedTarget,
    request: Request,
    blobs: BlobFile,
    progress: Progress,
    only: Sequence[str] | None = None,
    conditions: Conditions = Conditions(),  # noqa: B008
) -> Ledger:
    """Run what `request` selects, or just the tests in `only`, in that order.

    Raises Unavailable, or IsoarchError if pytest refuses its arguments.
    """
    work = work_of(request.mode)
    ledger = Ledger(collected=dict.fromkeys(only or ()))
    spec = SessionSpec(
        target.facts,
        work.session,
        timeout=request.timeout,
        only=None if only is None else tuple(only),
        workers=request.workers,
        variation=conditions.variation,
        ignored=request.mode.ignored,
        without=target.profile.without,
        optional=target.profile.optional,
        own_compiler=target.profile.compiler != "gcc" or bool(target.profile.cflags),
        host_programs=target.project.host_programs,
        against=target.project.side.against if target.project.side else None,
        profile_variables=tuple(target.profile.env),
        probes=dict(conditions.probes),
    )
    spec, conditions = work.start(spec, request, target, conditions)

    def on_progress(transcript: Transcript) -> None:
        total = len(ledger.collected) or len(transcript.collected)
        progress(*work.progress(len(ledger.runs) + len(transcript.runs), total))

    while True:
        spec = dataclasses.replace(spec, done=tuple(ledger.runs))
        try:
            ended = run_session(target, spec, conditions, blobs, on_progress)
        except Unavailable as error:
            if not ledger.collected or only is not None:
                raise
            ledger.failure = str(error)
            return ledger
        if not ledger.enter(ended, target, request.timeout) or ledger.complete():
            return ledger
