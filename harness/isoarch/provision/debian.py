"""Debian packages, downloaded under a private apt state and unpacked without root."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from isoarch.provision import cache
from isoarch.targets.process import CommandFailed, check_stop, run
from isoarch.targets.target import Progress, Unavailable

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
DEFAULT_SUITE = "bookworm"
VERSIONS = "packages.txt"
"""In each unpacked root: the name and resolved version of every package, a line each."""

# The host's proxies and credentials apply. Its hooks, which act on the host's own state, do not.
_CONFIG = """\
#clear APT::Architectures;
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Install::Pre-Invoke;
#clear APT::Install::Post-Invoke-Success;
#clear APT::Default-Release;
#clear AptCli::Hooks;
#clear DPkg::Post-Invoke;
APT::Architecture "{arch}";
APT::Architectures {{ "{arch}"; }};
APT::Install-Recommends "false";
APT::Update::Error-Mode "any";
APT::Sandbox::User "root";
APT::Status-Fd "1";
Acquire::Languages "none";
Acquire::Retries "3";
Dir::State "{state}";
Dir::State::lists "{state}/lists";
Dir::State::status "{state}/status";
Dir::Cache "{state}";
Dir::Cache::archives "{state}/archives";
Dir::Log "{state}";
Dir::Etc::sourcelist "{state}/sources.list";
Dir::Etc::sourceparts "{state}/none";
Dir::Etc::preferences "{state}/preferences";
Dir::Etc::preferencesparts "{state}/none";
"""


def _host_suite() -> str | None:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return None
    return release.get("VERSION_CODENAME") if release.get("ID") == "debian" else None


def suite() -> str:
    return os.environ.get("ISOARCH_SUITE") or _host_suite() or DEFAULT_SUITE


def obstacle() -> str | None:
    """Why packages can't be fetched here, if they can't."""
    if missing := [tool for tool in ("apt-get", "dpkg-deb", "tar") if not shutil.which(tool)]:
        return f"provisioning needs {' and '.join(missing)} on PATH"
    if not KEYRING.exists():
        return "provisioning needs Debian's keys: install debian-archive-keyring"
    if not os.environ.get("ISOARCH_MIRROR") and not _host_suite():
        return "this host is not Debian: set ISOARCH_MIRROR to the URL of a Debian mirror"
    return None


def unpack(
    arch: str,
    packages: tuple[str, ...],
    root: Path,
    label: str,
    progress: Progress,
    others: Sequence[Path] = (),
) -> None:
    """Unpack `packages` and all that they depend on into `root`. No maintainer script runs.

    Of the `others`, unpacked earlier, the largest that holds nothing else is linked, not fetched.
    """
    with _private_apt(arch, root, label, progress) as apt:
        wanted = apt.closure(packages)
        subsets = (other for other in others if versions(other).items() <= wanted.items())
        base = max(subsets, key=lambda other: len(versions(other)), default=None)
        if base:
            cache.link_tree(base, root)
            (root / VERSIONS).unlink()
        else:
            for folder in ("bin", "sbin", "lib", "lib64"):
                (root / "usr" / folder).mkdir(parents=True)
                (root / folder).symlink_to(f"usr/{folder}")
        there = versions(base) if base else {}
        archives = apt.download(
            {n: v for n, v in wanted.items() if n not in there}, label, progress
        )
        for index, archive in enumerate(archives):
            progress(f"unpacking {label}", index / len(archives))
            _extract(archive, root)
    (root / VERSIONS).write_text("".join(f"{n} {v}\n" for n, v in sorted(wanted.items())))
    _make_links_relative(root)


def unpack_alone(
    arch: str, packages: dict[str, str], root: Path, label: str, progress: Progress
) -> None:
    """Unpack these versions of `packages`, without what they depend on."""
    with _private_apt(arch, root, label, progress) as apt:
        for archive in apt.download(packages, label, progress):
            _extract(archive, root)


def offered(arch: str, package: str, progress: Progress) -> list[str]:
    """The versions of a package that Debian has for `arch`, the newest first."""

    def build(folder: Path) -> None:
        with _private_apt(arch, folder, arch, progress) as apt:
            rows = re.findall(r"\| +(\S+) +\|", apt.run("apt-cache", "madison", package))
        (folder / VERSIONS).write_text("\n".join(rows))

    entry = cache.provide(cache.entry(f"offered-{arch}", suite(), package), build, progress)
    return (entry / VERSIONS).read_text().split()


def python_packages(arch: str, progress: Progress) -> dict[str, str]:
    """The version of each python3- package that Debian has for `arch`."""

    def build(folder: Path) -> None:
        with _private_apt(arch, folder, arch, progress) as apt:
            listing = apt.run("apt-cache", "dumpavail")
        found = re.findall(r"^Package: (python3-\S+)\n(?:.+\n)*?Version: (\S+)", listing, re.M)
        (folder / VERSIONS).write_text("".join(f"{name} {version}\n" for name, version in found))

    return versions(cache.provide(cache.entry(f"index-{arch}", suite()), build, progress))


def versions(root: Path) -> dict[str, str]:
    return dict(line.split() for line in (root / VERSIONS).read_text().splitlines())


def _sources() -> list[str]:
    if mirror := os.environ.get("ISOARCH_MIRROR"):
        found = [(mirror, suite())]
    else:
        form = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
        listing = run(["apt-get", "indextargets", "--no-release-info", "--format", form])
        rows = dict.fromkeys(tuple(line.split()) for line in listing.splitlines())
        host = _host_suite() or ""
        releases = {
            base + tail: suite() + tail
            for base in (host, "stable", "oldstable", "testing", "unstable", "sid")
            for tail in ("", "-updates", "-security")
        }
        found = [(r[0], releases[r[1]]) for r in rows if r[2:] == ("main",) and r[1] in releases]
    if not found:
        raise Unavailable(
            "apt's sources name no Debian mirror: set ISOARCH_MIRROR to the URL of one"
        )
    return [f"deb [signed-by={KEYRING}] {uri} {release} main\n" for uri, release in found]


@dataclass(frozen=True)
class _Apt:
    state: Path

    def run(self, tool: str, *words: str, on_line: Callable[[str], None] | None = None) -> str:
        command = [tool, "-q", "-c", str(self.state / "apt.conf"), *words]
        return run(command, {**os.environ, "LC_ALL": "C"}, self.state / "archives", on_line=on_line)

    def update(self) -> None:
        sources, listing = _sources(), self.state / "sources.list"
        listing.write_text("".join(sources))
        try:
            self.run("apt-get", "update")
        except CommandFailed as error:
            # Another vendor's repository may use a Debian suite's name, but not Debian's keys.
            unsigned = re.findall(r"The repository '(\S+) .* is not signed", error.args[0])
            kept = [line for line in sources if line.split()[2].rstrip("/") not in unsigned]
            if not kept or kept == sources:
                raise
            listing.write_text("".join(kept))
            self.run("apt-get", "update")

    def closure(self, packages: tuple[str, ...]) -> dict[str, str]:
        plan = self.run("apt-get", "install", "--simulate", "--", *packages)
        return dict(re.findall(r"^Inst (\S+) \((\S+)", plan, re.MULTILINE))

    def download(self, packages: dict[str, str], label: str, progress: Progress) -> list[Path]:
        def report(line: str) -> None:
            if found := re.match(r"dlstatus:\d+:([\d.]+):", line):
                progress(f"downloading {label}", float(found[1]) / 100, slow=True)

        if pins := [f"{name}={version}" for name, version in packages.items()]:
            self.run("apt-get", "download", "--", *pins, on_line=report)
        return sorted((self.state / "archives").glob("*.deb"))


@contextlib.contextmanager
def _private_apt(arch: str, within: Path, label: str, progress: Progress) -> Iterator[_Apt]:
    if reason := obstacle():
        raise Unavailable(reason)
    within.mkdir(parents=True, exist_ok=True)
    # Inside the entry, so that a killed run's downloads go with its other leftovers.
    with tempfile.TemporaryDirectory(dir=within) as name:
        state = Path(name).absolute()
        for folder in ("lists/partial", "archives/partial", "none"):
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        (state / "apt.conf").write_text(_CONFIG.format(arch=arch, state=state))
        try:
            progress(f"reading the package lists for {label}", None)
            (apt := _Apt(state)).update()
            yield apt
        except CommandFailed as error:
            raise Unavailable(f"can't provision {label}: {_explain(error, arch)}") from None


def _extract(archive: Path, root: Path) -> None:
    # Plain `dpkg-deb --extract` would replace the /lib and /bin links with folders.
    script = (
        'dpkg-deb --fsys-tarfile "$1" > "$1.tar" && tar -xf "$1.tar" -C "$2" --no-same-owner'
        " --keep-directory-symlink --exclude=./usr/share/doc --exclude=./usr/share/man"
        ' --exclude=./usr/share/locale && rm "$1.tar"'
    )
    run(["/bin/sh", "-c", script, "sh", archive, root])


def _explain(error: CommandFailed, arch: str) -> str:
    output = error.args[0]
    if found := re.findall(r"Unable to locate package (\S+)|Package '(\S+)' has no inst", output):
        names = " or ".join(f'"{unknown or virtual}"' for unknown, virtual in found)
        return f"Debian {suite()} has no package {names} for {arch}"
    return "\n".join(re.findall(r"^E: (.*)", output, re.MULTILINE)[:3]) or str(error)


def _make_links_relative(root: Path) -> None:
    """An absolute link would lead out of the root, to the host's own files."""
    for folder, folders, files in os.walk(root):
        check_stop()
        for name in folders + files:
            link = Path(folder, name)
            if link.is_symlink() and (points_to := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(root / points_to.relative_to("/"), folder))
