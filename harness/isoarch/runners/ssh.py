"""The ssh runner: the project is sent to each host, and xdist spreads the tests across them.

It runs the user's own `ssh`, so their configuration, keys and known hosts all apply.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pickle
import re
import shlex
import shutil
import sys
import tarfile
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from isoarch.project import Project
from isoarch.provision import dependencies
from isoarch.provision.languages import DRIVERS
from isoarch.record.recording import Environment, LostHost
from isoarch.record.wire import SessionSpec, TargetFacts
from isoarch.runners import bundle, local, outgoing
from isoarch.runners.remote import RemoteTarget
from isoarch.targets import process
from isoarch.targets.arches import machine_named
from isoarch.targets.process import OWNER, CommandFailed
from isoarch.targets.profile import Profile
from isoarch.targets.target import (
    SESSION,
    Conditions,
    PreparedTarget,
    Progress,
    Session,
    Unavailable,
    Unfit,
)

# Nobody is there to answer a prompt, and a host that has gone must be noticed.
_OPTIONS = ("-oBatchMode=yes", "-oConnectTimeout=15", "-oServerAliveInterval=10")
_UNPACK = 'mkdir -p -m 700 "$1" && tar -xpf - -C "$1"'
_UNPACK_WHOLE = (
    'mkdir -p "$1.$$" && tar -xf - -C "$1.$$" && { mv -T "$1.$$" "$1" || rm -rf "$1.$$"; }'
)
_CLEAN_UP = (
    'for file in $(grep -lsF "$2" /proc/[0-9]*/environ); do pid=${file#/proc/}; '
    'kill -9 "${pid%/environ}"; done; rm -rf "$1" "$3"'
)
# Others can write to /tmp, so a folder there that is not ours is refused.
_STAGE = 'mkdir -p -m 700 "$3" && test -O "$3" && test ! -L "$3" && cp -Rf "$1/staged/." "$3"'
_WITHOUT_RANDOMISATION = (
    'if setarch "$(uname -m)" -R true 2>/dev/null; then set -- setarch "$(uname -m)" -R "$@"; fi\n'
)


@dataclass
class Host:
    name: str
    config: str
    cache: str = ""
    system: str = ""
    libraries: str = ""
    """Its folder with the project's dependencies."""
    path: tuple[str, ...] = ()

    def arguments(self) -> list[str]:
        found = re.fullmatch(r"(?:ssh://)?(.*?)(?::(\d+))?", self.name)
        assert found is not None
        port = ["-p", found[2]] if found[2] else []
        return [*_OPTIONS, *port, re.sub(r"[\[\]]", "", found[1])]

    def gateway(self, worker: str, python: str) -> str:
        """How execnet is to start a worker on this host."""
        parts = [f"ssh={' '.join(self.arguments())}", f"python={shlex.quote(python)}"]
        parts += [f"id={worker}", "chdir=."]
        if self.config:
            parts.append(f"ssh_config={self.config}")
        return "//".join(parts)

    def command(self, script: str, *arguments: str) -> list[str]:
        remote = shlex.join(["sh", "-c", script, "sh", *arguments])
        return ["ssh", *(["-F", self.config] if self.config else []), *self.arguments(), remote]

    def run(self, script: str, *arguments: str, stdin: IO[bytes] | None = None) -> str:
        return process.run(self.command(script, *arguments), stdin=stdin)


def missing(profile: Profile) -> list[Path]:
    """Nothing is provisioned here. Raises Unavailable if the target can't run."""
    bundle.refuse_what_needs_a_sysroot(profile)
    if not shutil.which("ssh"):
        raise Unavailable("the ssh runner needs `ssh` on PATH: install openssh-client")
    return []


def prepare(project: Project, profile: Profile, progress: Progress) -> PreparedTarget:
    config = str(project.root / Path(profile.ssh_config).expanduser()) if profile.ssh_config else ""
    facts = TargetFacts(profile.name, profile.device, cflags=profile.cflags, drivers=DRIVERS)
    target = SshTarget(project, profile, facts, chosen=outgoing.choose(project))
    surveys = []
    for name in profile.hosts:
        host = Host(name, config)
        try:
            surveys.append(_set_up(host, target, progress))
            target.hosts.append(host)
        except (CommandFailed, Unavailable) as error:
            target.drop(host, error)
    if not target.hosts:
        raise Unavailable(
            "\n".join(f"lost {each.host}: {each.cause}" for each in target.lost_hosts)
        )
    cpu, compiler, gpu = (
        "; ".join(dict.fromkeys(survey.get(key, "") for survey in surveys))
        for key in ("cpu", "compiler", "gpu")
    )
    gpu = gpu if profile.device == "cuda" else ""
    common = set.intersection(*(set(survey.get("features", "").split()) for survey in surveys))
    features = tuple(sorted(common))
    target.environment = Environment({"compiler": compiler}, cpu, gpu, cpu_features=features)
    return target


def _set_up(host: Host, target: SshTarget, progress: Progress) -> dict[str, str]:
    project, profile = target.project, target.profile
    progress(f"reaching {host.name}", None)
    variables = bundle.compiler_variables(profile) | profile.env
    settings = [f"{name}={value}" for name, value in variables.items()]
    output = host.run('env "$@"', *settings, profile.python, "-c", bundle.SURVEY)
    facts = bundle.read_survey(output, "it")
    if machine_named(facts["machine"]) != profile.arch:
        raise Unfit(f"{host.name} reports the machine type {facts['machine']}, not {profile.arch}")
    if profile.device == "cuda" and "no gpu" in facts:
        raise Unavailable(facts["no gpu"])
    host.cache = (profile.env.get("ISOARCH_CACHE") or f"{facts['cache']}/isoarch") + "/remote"
    host.system = " ".join([host.name, *(facts.get(key, "") for key in ("libc", "compiler"))])
    sent, path = bundle.libraries(project, profile, facts, target.chosen.imports, progress)
    target.sent = bundle.summary(project, target.chosen, sent[0])
    host.libraries = f"{host.cache}/{'+'.join(folder.name for folder in sent)}"
    host.path = tuple(f"{host.libraries}{folder}" for folder in path)
    if "present" not in host.run('test ! -d "$1" || echo present', host.libraries).split():
        progress(f"sending the project's dependencies to {host.name}", None, slow=True)
        with bundle.archive() as tar:
            bundle.add_contents(tar, sent)
            host.run(_UNPACK_WHOLE, host.libraries, stdin=bundle.finished(tar))
    return facts


@dataclass
class SshTarget(RemoteTarget):
    hosts: list[Host] = field(default_factory=list)
    chosen: outgoing.Outgoing = field(default_factory=outgoing.Outgoing)
    _workers: dict[str, Host] = field(default_factory=dict)
    _place: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The name of the project's folder on the host, where that must stay the same."""

    def system(self) -> str:
        return "; ".join(host.system for host in self.hosts)

    def run_python(self, code: str, env: Mapping[str, str]) -> str:
        printed = ""
        for host in self.hosts:
            with self._sent_to(host, code.encode(), Conditions(env), project=False) as python:
                printed = host.run('exec "$1" -S "$1.spec"', python)
        return printed

    def drop(self, host: Host, error: Exception) -> None:
        self.hosts = [other for other in self.hosts if other is not host]
        cause = str(error).strip().rpartition("\n")[2]
        self.lost_hosts.append(LostHost(host.name, cause))

    def lost(self, worker: str) -> bool:
        host = self._workers[worker]
        if any(other is host for other in self.hosts):
            try:
                host.run("true")
                return False
            except CommandFailed as error:
                self.drop(host, error)
        return True

    @contextlib.contextmanager
    def start(self, spec: SessionSpec, conditions: Conditions) -> Iterator[Session]:
        with contextlib.ExitStack() as stack:
            specs, self._workers = [], {}
            direct = conditions.ordered
            # The workers' own arguments go by the environment, where xdist does not rewrite paths.
            options = {"PYTEST_ADDOPTS": "" if direct else shlex.join(spec.arguments)}
            passed = dataclasses.replace(conditions, env={**conditions.env, **options})
            for number, host in enumerate(list(self.hosts)):
                try:
                    python = stack.enter_context(self._sent_to(host, pickle.dumps(spec), passed))
                except CommandFailed as error:
                    self.drop(host, error)
                    continue
                if direct:
                    remote = host.command('exec "$@"', python, *SESSION, f"{python}.spec")
                    yield stack.enter_context(process.Process(remote))
                    return
                for worker in (f"host{number}-{n}" for n in range(spec.workers or 1)):
                    self._workers[worker] = host
                    specs.append(f"--tx={host.gateway(worker, python)}")
            if not specs:
                raise Unavailable("every host was lost")
            # xdist's controller collects nothing, so it runs here, away from any conftest.
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="isoarch-")))
            (scratch / "pytest.ini").touch()
            arguments = ("-p", "isoarch", "-p", "xdist", "--dist=load", "--max-worker-restart=0")
            relay = dataclasses.replace(spec, arguments=(*arguments, "-q", *specs), relay=True)
            variables = {**os.environ, "PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
            yield stack.enter_context(
                local.start_session(sys.executable, relay, variables, scratch)
            )

    @contextlib.contextmanager
    def _sent_to(
        self, host: Host, spec: bytes, conditions: Conditions, project: bool = True
    ) -> Iterator[str]:
        """Send the project. Gives the path of a script that starts Python in it."""
        owner = uuid.uuid4().hex
        name = f"run-{self._place if conditions.ordered else owner}{'-moved' * conditions.moved}"
        folder = os.path.normpath(f"{host.cache}/{name}")
        sources = dependencies.source_folders(self.project)
        path = [*host.path, *(f"{folder}{source}" for source in sources)]
        variables = {"PYTHONPATH": ":".join(path), **bundle.compiler_variables(self.profile)}
        variables |= {**self.variables(conditions.env), OWNER: owner}
        command = ["env", *(f"{name}={value}" for name, value in variables.items())]
        launcher = f"#!/bin/sh\ncd {shlex.quote(f'{folder}{self.project.root}')} || exit\n"
        launcher += f'set -- {shlex.join([*command, self.profile.python])} "$@"\n'
        launcher += f'{_WITHOUT_RANDOMISATION if conditions.fixed_addresses else ""}exec "$@"\n'
        arguments = (folder, f"{OWNER}={owner}", self.staging.folder)
        staged = self.staging.files or conditions.ordered
        try:
            with bundle.archive() as tar:
                bundle.add_entry(tar, self.project.root, type=tarfile.DIRTYPE)
                if project:
                    bundle.add_project(tar, self.chosen)
                self.staging.pack(tar, "/staged")
                bundle.add_entry(tar, "/python", os.fsencode(launcher))
                bundle.add_entry(tar, "/python.spec", spec)
                script = f"{_UNPACK} && {_STAGE}" if staged else _UNPACK
                host.run(script, *arguments, stdin=bundle.finished(tar))
            yield f"{folder}/python"
        finally:
            process.run_briefly(host.command(_CLEAN_UP, *arguments))
