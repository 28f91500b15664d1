"""The ssh runner, against OpenSSH servers that the tests start on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from tests.harness.support import TEST, processes_in, wait_for
from tests.harness.support.scenarios import (
    STUCK,
    assert_causes_are_isolated,
    assert_disasters_are_survived,
    assert_each_revision_has_its_own_sources,
    assert_every_factor_is_varied,
)

SSHD = "/usr/sbin/sshd"


class Servers:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}
        for name in ("host", "user", "stranger"):
            subprocess.run(
                ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True
            )
        (folder / "known_hosts").write_text("ours " + (folder / "host.pub").read_text())

    def start(self, name, key="host", attempts=3):
        """Gives the lines for an ssh configuration. Sessions have HOST_NAME set."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        settings = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": self.folder / key,
            "AuthorizedKeysFile": self.folder / "user.pub",
            "PidFile": self.folder / f"{name}.pid",
            "PasswordAuthentication": "no",
            "StrictModes": "no",
            "UsePAM": "yes" if os.getuid() == 0 else "no",
            # A home of its own keeps the user's shell start-up files out of it.
            "SetEnv": f"HOST_NAME={name} HOME={self.folder}",
        }
        options = [f"-o{option}={value}" for option, value in settings.items()]
        command = [SSHD, "-D", "-f", os.devnull, "-E", self.folder / "log", *options]
        server = self.processes[name] = subprocess.Popen(command)
        pid = self.folder / f"{name}.pid"
        wait_for(
            lambda: server.poll() or (pid.exists() and pid.read_text().strip() == str(server.pid))
        )
        if server.poll():
            # Another process may have taken the port meanwhile.
            assert attempts, (self.folder / "log").read_text()
            return self.start(name, key, attempts - 1)
        return (
            f"Host {name}\nHostName 127.0.0.1\nPort {port}\nHostKeyAlias ours\n"
            f"IdentityFile {self.folder}/user\nUserKnownHostsFile {self.folder}/known_hosts\n"
        )

    def stop(self):
        for process in self.processes.values():
            process.terminate()
            process.wait()


@pytest.fixture(scope="module")
def remote_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("remote cache")


@pytest.fixture
def hosts(workspace, tmp_path_factory, remote_cache):
    """A function that starts servers, and makes them the hosts of the profile `far`."""
    if not (os.path.exists(SSHD) and shutil.which("ssh")):
        pytest.skip("needs Debian's openssh-server and openssh-client")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    servers = Servers(tmp_path_factory.mktemp("ssh"))

    def start(*names, key="host", extra=""):
        workspace.write("ssh_config", "".join(servers.start(name, key) for name in names))
        # The interpreter under the tests' environment has none of its packages, like a real host's.
        python = os.path.realpath(sys.executable)
        settings = (
            f'hosts = {list(names)}\nssh_config = "ssh_config"\npython = "{python}"\n{extra}\n'
        )
        workspace.profile("far", f'{settings}[env]\nISOARCH_CACHE = "{remote_cache}"')
        return servers

    yield start
    servers.stop()


def test_tests_are_spread_over_the_hosts_and_their_values_come_back(workspace, hosts, remote_cache):
    hosts("a", "b", extra='compiler = "clang"')
    workspace.set_targets("far")
    workspace.write("data.txt", "sent along")
    workspace.write(
        "test_a.py",
        f"""
        import os, networkx, pytest

        @pytest.mark.parametrize("n", range(8))
        def test_x(golden, n):
            assert os.getcwd() != {str(workspace.root)!r} and os.environ["PYTHONHASHSEED"] == "0"
            assert os.environ["CXX"] == "clang++"
            open({str(workspace.root)!r} + "/ran on " + os.environ["HOST_NAME"], "w").close()
            golden.text(open("data.txt").read(), name="v")
        """,
    )
    for n in range(8):
        workspace.store(f"{TEST}[{n}]", v="sent along" if n else "other")
    ran = workspace.matrix("--no-repeat")
    assert list(ran.outcomes.values()) == ["failed", *["passed"] * 7], ran.out
    assert sorted(path.name for path in workspace.root.glob("ran on *")) == ["ran on a", "ran on b"]
    assert not list(remote_cache.glob("remote/run-*"))


def test_a_lost_hosts_tests_run_elsewhere(workspace, hosts):
    servers = hosts("a", "b")
    workspace.write(
        "test_a.py",
        f"""
        import os, signal, pytest

        @pytest.mark.parametrize("n", range(8))
        def test_x(golden, n):
            if os.environ["HOST_NAME"] == "b":
                os.kill({servers.processes["b"].pid}, signal.SIGKILL)
                os._exit(1)
            golden.text("a")
        """,
    )
    ran = workspace.matrix("--arch", "far", "--no-repeat")
    assert list(ran.outcomes.values()) == ["new"] * 8, ran.out
    assert "lost b:" in ran.out


def test_losing_the_last_host_is_reported_for_every_test(workspace, hosts):
    kill = f"os.kill({hosts('a').processes['a'].pid}, 9); os._exit(1)"
    workspace.write("test_a.py", f"import os\ndef test_x(): {kill}\ndef test_y(): pass")
    ran = workspace.matrix("--arch", "far")
    assert (ran.code, list(ran.outcomes.values())) == (3, ["not-run"] * 2)


def test_crashes_on_a_host_are_the_tests_fault(workspace, hosts, remote_cache):
    hosts("a")
    assert_disasters_are_survived(workspace, "far")
    wait_for(lambda: not processes_in(remote_cache))


def test_a_signal_ends_the_processes_on_the_host(workspace, hosts, remote_cache):
    hosts("a")
    workspace.write("test_a.py", STUCK)
    controller = workspace.start("run-matrix", "--arch", "far")
    wait_for(lambda: len(processes_in(remote_cache)) >= 2)
    controller.send_signal(signal.SIGTERM)
    controller.communicate(timeout=60)
    wait_for(lambda: not processes_in(remote_cache))


@pytest.mark.parametrize(
    ("options", "status", "reason"),
    [
        ({"key": "stranger"}, "unavailable", "Host key verification failed"),
        ({"extra": 'arch = "riscv64"'}, "failed", "reports the machine type"),
    ],
)
def test_a_host_that_is_not_what_it_should_be_runs_nothing(
    workspace, hosts, options, status, reason
):
    hosts("a", **options)
    workspace.write("test_a.py", "def test_x(golden): golden.text('a')")
    ran = workspace.matrix("--arch", "far")
    assert (ran.code, ran.report["targets"][0]["status"], ran.report["results"]) == (3, status, [])
    assert reason in ran.report["targets"][0]["reason"]


def test_a_shake_varies_every_factor_on_a_host(workspace, hosts):
    hosts("a", "b")
    assert_every_factor_is_varied(workspace, "far")


@pytest.mark.slow
def test_a_shake_names_causes_on_a_host(workspace, hosts, remote_cache):
    hosts("a")
    assert_causes_are_isolated(workspace, "far")
    assert not list(remote_cache.glob("remote/run-*"))


def test_a_command_runs_on_the_host_and_private_files_stay_here(workspace, hosts):
    hosts("a")
    workspace.write(".env", "private")
    workspace.write("data.txt", "sent along")
    ran = workspace.matrix(
        "--run", "sh -c 'ls -A; cat data.txt'", "--arch", "one", "--arch", "far", "--no-repeat"
    )
    assert "- .env" in ran.result("data.txt'", "far")["message"]
    assert "held back .env" in ran.out


@pytest.mark.slow
def test_each_revision_has_its_own_sources_there(workspace, hosts):
    hosts("a")
    assert_each_revision_has_its_own_sources(workspace, "far")
