"""Debian packages, downloaded under a private apt state and unpacked without root."""

from __future__ import annotations

import os
import platform
import re
import shutil
import tempfile
from pathlib import Path
from urllib.parse import unquote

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
    arch: str, packages: tuple[str, ...], root: Path, label: str, progress: Progress
) -> None:
    """Unpack `packages` and all that they depend on into `root`. No maintainer script runs."""
    if reason := obstacle():
        raise Unavailable(reason)
    for folder in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / folder).mkdir(parents=True)
        (root / folder).symlink_to(f"usr/{folder}")
    # Beside the root, so that a killed run's downloads go with its other leftovers.
    with tempfile.TemporaryDirectory(dir=root) as state:
        try:
            archives = _download(arch, packages, Path(state), label, progress)
            for index, archive in enumerate(archives):
                progress(f"unpacking {label}", index / len(archives))
                _extract(archive, root)
        except CommandFailed as error:
            raise Unavailable(f"can't provision {label}: {_explain(error, arch)}") from None
    versions = (unquote(" ".join(archive.name.split("_")[:2])) for archive in archives)
    (root / VERSIONS).write_text("".join(f"{line}\n" for line in versions))
    _make_links_relative(root)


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


def _download(
    arch: str, packages: tuple[str, ...], state: Path, label: str, progress: Progress
) -> list[Path]:
    for folder in ("lists/partial", "archives/partial", "none"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    (state / "apt.conf").write_text(_CONFIG.format(arch=arch, state=state))
    apt = ["apt-get", "-q", "-c", str(state / "apt.conf")]
    env = {**os.environ, "LC_ALL": "C"}

    def report(line: str) -> None:
        if found := re.match(r"dlstatus:\d+:([\d.]+):", line):
            progress(f"downloading {label}", float(found[1]) / 100, slow=True)

    progress(f"reading the package lists for {label}", None)
    _update(apt, env, state / "sources.list")
    run([*apt, "install", "--download-only", "--yes", "--", *packages], env, on_line=report)
    return sorted((state / "archives").glob("*.deb"))


def _update(apt: list[str], env: dict[str, str], listing: Path) -> None:
    sources = _sources()
    listing.write_text("".join(sources))
    try:
        run([*apt, "update"], env)
    except CommandFailed as error:
        # Another vendor's repository may use a Debian suite's name. Debian's keys tell them apart.
        unsigned = re.findall(r"The repository '(\S+) .* is not signed", error.args[0])
        kept = [line for line in sources if line.split()[2].rstrip("/") not in unsigned]
        if not kept or kept == sources:
            raise
        listing.write_text("".join(kept))
        run([*apt, "update"], env)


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
    if found := re.search(r"Unable to locate package (\S+)|Package '(\S+)' has no install", output):
        return f'Debian {suite()} has no package "{found[1] or found[2]}" for {arch}'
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
