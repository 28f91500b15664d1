"""The docker runner: the user's image, or one of the sysroot, with no registry or binfmt."""

from __future__ import annotations

import hashlib
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import docker.errors
from packaging.utils import canonicalize_name

from isoarch.project import Project
from isoarch.provision import dependencies, launchers, requirements, sysroot, toolchain
from isoarch.provision.installed import installed_in
from isoarch.provision.languages import DRIVERS
from isoarch.record.recording import Environment
from isoarch.record.wire import TargetFacts
from isoarch.runners import bundle, containers, local, outgoing, qemu, without_python
from isoarch.runners.containers import DockerTarget
from isoarch.targets.arches import ARCHES, host_machine, machine_named
from isoarch.targets.profile import Profile
from isoarch.targets.target import PreparedTarget, Progress, Unavailable

REPOSITORY = "isoarch-target"
_PATH = "/usr/bin:/bin"


def missing(profile: Profile) -> list[Path]:
    """What is yet to be provisioned. Raises Unavailable if the target can't run here."""
    containers.connect().close()
    if profile.image:
        bundle.refuse_what_needs_a_sysroot(profile)
        return []
    if profile.arch not in ARCHES or without_python.lacks_python(profile):
        raise Unavailable(f"no image can be built for {profile.arch}; name one with `image`")
    return qemu.unprovisioned(profile, emulated=_is_emulated(profile))


def prepare(project: Project, profile: Profile, progress: Progress) -> PreparedTarget:
    client = containers.connect()
    try:
        daemon = machine_named(client.version()["Arch"])
        if profile.image:
            return _from_image(client, daemon, project, profile, progress)
        if daemon != host_machine():
            raise Unavailable(f"its daemon runs on {daemon}; name an image for it with `image`")
        return _from_sysroot(client, project, profile, progress)
    except docker.errors.DockerException as error:
        raise containers.unavailable(error) from None


def _is_emulated(profile: Profile) -> bool:
    return profile.arch != host_machine() or bool(profile.cpu)


def _from_sysroot(
    client: Any, project: Project, profile: Profile, progress: Progress
) -> PreparedTarget:
    """The image holds the cache's entries at their own paths, so the same launchers serve."""
    arch = ARCHES[profile.arch]
    root = sysroot.provide(arch, profile.packages, progress)
    tools = toolchain.tools(arch, profile.compiler, progress)
    loader, emulator = launchers.native_loader(root), ""
    if _is_emulated(profile):
        loader, emulator = qemu.emulation(profile, root, progress)
    compilers = toolchain.compilers(arch, profile.compiler, tools, root.path)
    chosen = outgoing.choose(project)
    linked = dependencies.provide(
        progress, chosen.imports | _needed_by_pins(profile, root, progress)
    )
    plain = local.in_sysroot(project, profile, root, loader, compilers, progress, emulator, linked)

    def import_root(tag: str) -> None:
        progress("importing its image", None, slow=True)
        with bundle.archive() as tar:
            tar.add(tools, ".", filter=bundle.as_root)
            bundle.add_entry(tar, "/tmp", type=tarfile.DIRTYPE, mode=0o1777)
            bundle.add_entry(tar, tools, type=tarfile.SYMTYPE, linkname="/")
            tar.add(root.path, filter=bundle.as_root)
            bundle.add_contents(tar, [Path(loader.command[0])] if emulator else [])
            client.api.import_image_from_data(bundle.finished(tar), REPOSITORY, tag)

    base = _image(client, import_root, tools, root.path, bool(emulator) and loader.command[0])
    folder = Path(plain.python).parents[1]
    image = _with_folders(client, base, [folder, *plain.libraries], progress)
    env = local.with_compilers({"PATH": _PATH, "HOME": "/tmp", "LANG": "C.UTF-8"}, folder)
    env["PYTHONPATH"] = plain.inherited["PYTHONPATH"]
    identity = f"{image} {plain.identity}"
    return DockerTarget(
        project,
        profile,
        plain.facts,
        environment=plain.environment,
        identity=identity,
        client=client,
        image=image,
        base=f"{base} {profile.compiler}",
        python=plain.python,
        inherited=env,
        outgoing=chosen,
        sent=bundle.summary(project, chosen, linked),
    )


def _needed_by_pins(profile: Profile, root: sysroot.Sysroot, progress: Progress) -> set[str]:
    """Those wheels come alone, and the pure packages that they need are this machine's."""
    if not profile.pins:
        return set()
    platform = requirements.platform_of(root)
    wheels = installed_in([requirements.provide_pins(profile.pins, platform, progress)]).values()
    needs = (each.name for wheel in wheels for each in wheel.requires(platform.markers))
    return {canonicalize_name(name).replace("-", "_") for name in needs}


def _from_image(
    client: Any, daemon: str, project: Project, profile: Profile, progress: Progress
) -> PreparedTarget:
    platform = profile.platform or None
    try:
        own = client.images.get(profile.image)
    except docker.errors.ImageNotFound:
        progress(f"downloading the image {profile.image}", None, slow=True)
        own = client.images.pull(profile.image, platform=platform)
    facts = _survey(client, own.id, profile) if profile.requirements else {}
    chosen = outgoing.choose(project)
    sent, path = bundle.libraries(project, profile, facts, chosen.imports, progress)
    image = _with_folders(client, own.id, sent, progress, platform)
    sources = dependencies.source_folders(project)
    variables = dict(line.partition("=")[::2] for line in own.attrs["Config"].get("Env") or ())
    search = [*map(str, path + sources), *filter(None, [variables.get("PYTHONPATH")])]
    emulated = profile.arch != daemon
    emulator = "the daemon's own, through binfmt" if emulated else ""
    # The daemon's emulator can change unseen, so there is no identity and it is probed every time.
    told = TargetFacts(profile.name, profile.device, emulated, profile.cflags, drivers=DRIVERS)
    env = {"PYTHONPATH": ":".join(search), **bundle.compiler_variables(profile)}
    return DockerTarget(
        project,
        profile,
        told,
        environment=Environment(image=f"{profile.image} {own.short_id}", emulator=emulator),
        client=client,
        image=image,
        base=own.id,
        python=profile.python,
        inherited=variables | env,
        outgoing=chosen,
        sent=bundle.summary(project, chosen, sent[0]),
    )


def _survey(client: Any, image: str, profile: Profile) -> dict[str, str]:
    command = [profile.python, "-c", bundle.SURVEY]
    with containers.created(client, image, command, platform=profile.platform or None) as container:
        container.start()
        container.wait(timeout=120)
        return bundle.read_survey(container.logs().decode(errors="replace"), profile.image)


def _image(client: Any, build: Callable[[str], None], *key: object) -> str:
    """The name of the image that `key` describes. A tag appears only once its image is whole."""
    tag = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    if not client.api.images(f"{REPOSITORY}:{tag}", quiet=True):
        build(tag)
    return f"{REPOSITORY}:{tag}"


def _with_folders(
    client: Any, base: str, folders: list[Path], progress: Progress, platform: str | None = None
) -> str:
    def commit(tag: str) -> None:
        progress("sending the project's dependencies", None, slow=True)
        with (
            containers.created(client, base, ["/bin/sh"], platform=platform) as container,
            bundle.archive() as tar,
        ):
            bundle.add_contents(tar, folders)
            container.put_archive("/", bundle.finished(tar))
            container.commit(REPOSITORY, tag)

    return _image(client, commit, base, folders)
