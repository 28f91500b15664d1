"""Sessions in containers. Files are copied in and events stream out: the daemon may be remote."""

from __future__ import annotations

import contextlib
import os
import pickle
import tarfile
import tempfile
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

import docker
import docker.errors
import docker.types

from isoarch.record.wire import SessionSpec
from isoarch.runners import bundle
from isoarch.runners.outgoing import Outgoing
from isoarch.runners.remote import RemoteTarget
from isoarch.targets.process import CommandFailed, check_stop, tail
from isoarch.targets.target import SESSION, Conditions, Session, Unavailable

LABEL = "isoarch"
CACHE_VOLUME = "isoarch-cache"
"""Keeps bytecode and compiled kernels from one container to the next."""
ERRORS = (docker.errors.DockerException, OSError)
_CACHE, _SPEC, _MOVED = "/isoarch/cache", "/isoarch/spec", "/isoarch/moved"


def connect() -> Any:
    """A client for the daemon that DOCKER_HOST names, or for the local one."""
    try:
        return docker.from_env(timeout=600)
    except ERRORS:
        where = os.environ.get("DOCKER_HOST") or "its usual socket"
        raise Unavailable(
            f"no Docker daemon answers at {where}; start one, or set DOCKER_HOST"
        ) from None


def unavailable(error: Exception) -> Unavailable:
    cause = str(getattr(error, "explanation", None) or error)
    if "could not select device driver" in cause:
        cause = "it has no GPU to give; install NVIDIA's container toolkit"
    return Unavailable(f"Docker: {cause}")


@contextlib.contextmanager
def created(client: Any, image: str, command: list[str], **options: Any) -> Iterator[Any]:
    """A container with no network, which is removed however the block ends."""
    check_stop()
    container = client.containers.create(
        image, entrypoint=command, command=[], network_mode="none", labels=[LABEL], **options
    )
    try:
        yield container
    finally:
        with contextlib.suppress(*ERRORS):
            container.remove(force=True, v=True)


@dataclass
class DockerTarget(RemoteTarget):
    client: Any = None
    image: str = ""
    base: str = ""
    """Names the image without the project's dependencies."""
    python: str = ""
    outgoing: Outgoing = field(default_factory=Outgoing)
    """Copied in for each session."""

    def system(self) -> str:
        return self.base

    def run_python(self, code: str, env: Mapping[str, str]) -> str:
        options = {
            "environment": self.inherited | self.variables(env),
            "platform": self.profile.platform or None,
            "user": "0",
        }
        try:
            with created(
                self.client, self.image, [self.python, "-S", _SPEC], **options
            ) as container:
                with bundle.archive() as tar:
                    bundle.add_entry(tar, _SPEC, code.encode())
                    self.staging.pack(tar, self.staging.folder)
                    container.put_archive("/", bundle.finished(tar))
                frames = container.attach(stream=True, demux=True)
                container.start()
                pairs = list(frames)
                status = container.wait()["StatusCode"]
        except docker.errors.DockerException as error:
            raise CommandFailed(str(unavailable(error))) from None
        out, err = (b"".join(pair[i] or b"" for pair in pairs) for i in (0, 1))
        if status:
            raise CommandFailed(err.decode(errors="replace") or f"exit status {status}")
        return out.decode(errors="replace")

    @contextlib.contextmanager
    def start(self, spec: SessionSpec, conditions: Conditions) -> Iterator[Session]:
        caches = {"ISOARCH_CACHE": _CACHE, "PYTHONPYCACHEPREFIX": f"{_CACHE}/bytecode"}
        gpu = docker.types.DeviceRequest(count=-1, capabilities=[["gpu"]])
        options = {
            "environment": self.inherited | caches | self.variables(conditions.env),
            "working_dir": f"{_MOVED if conditions.moved else ''}{self.project.root}",
            "volumes": [f"{CACHE_VOLUME}:{_CACHE}"],
            "device_requests": [gpu] if self.profile.device == "cuda" else [],
            "platform": self.profile.platform or None,
            "log_config": {"type": "none"},
            "user": "0",
            # Process 1 would be deaf to the signals that a crash raises.
            "init": True,
        }
        with contextlib.ExitStack() as stack:
            try:
                command = [self.python, *SESSION, _SPEC]
                container = stack.enter_context(
                    created(self.client, self.image, command, **options)
                )
                with bundle.archive() as tar:
                    bundle.add_project(tar, self.outgoing)
                    bundle.add_entry(tar, _SPEC, pickle.dumps(spec))
                    bundle.add_entry(tar, _MOVED, type=tarfile.DIRTYPE)
                    self.staging.pack(tar, self.staging.folder)
                    container.put_archive("/", bundle.finished(tar))
                if conditions.moved:
                    # The first copy stays, for what an editable install imports from it.
                    with bundle.archive() as tar:
                        bundle.add_project(tar, self.outgoing)
                        container.put_archive(_MOVED, bundle.finished(tar))
                session = _Attached(container, stack)
                container.start()
            except docker.errors.DockerException as error:
                raise unavailable(error) from None
            yield session


class _Attached:
    """The SDK's streams have no deadline, so a thread copies them and the caller keeps the time."""

    def __init__(self, container: Any, stack: contextlib.ExitStack) -> None:
        self._container = container
        self._code: int | None = None
        self._log = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        self._frames = container.attach(stream=True, demux=True)
        reading, writing = os.pipe()
        self.events: IO[bytes] = stack.enter_context(open(reading, "rb"))  # noqa: SIM115
        threading.Thread(target=self._copy, args=(writing,), daemon=True).start()

    def _copy(self, descriptor: int) -> None:
        code = 125
        try:
            with open(descriptor, "wb") as events:
                for out, err in self._frames:
                    events.write(out or b"")
                    events.flush()
                    self._log.write(err or b"")
            code = self._container.wait()["StatusCode"]
        except (*ERRORS, ValueError):
            pass  # The session was ended, or the daemon has gone.
        self._code = 128 - code if code > 128 else code

    def exit_code(self) -> int | None:
        return self._code

    def kill(self) -> None:
        if self._code is None:
            with contextlib.suppress(*ERRORS):
                self._container.kill()
            with contextlib.suppress(*ERRORS):
                self._frames.close()

    def log(self) -> str:
        return tail(self._log)
