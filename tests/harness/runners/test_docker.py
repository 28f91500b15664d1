"""The docker runner, against a daemon of the tests' own."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import docker
import pytest

from isoarch.provision import sysroot, toolchain
from isoarch.runners import bundle
from tests.harness.support import ISOARCH, REPOSITORY, TEST, needs_x86_64, skip_unless_ci, wait_for
from tests.harness.support.scenarios import (
    STUCK,
    assert_causes_are_isolated,
    assert_disasters_are_survived,
    assert_each_revision_has_its_own_sources,
    assert_every_factor_is_varied,
    assert_runs_on_power,
)

pytestmark = [
    pytest.mark.usefixtures("emulation"),
    needs_x86_64,
]


@pytest.fixture(scope="module")
def daemon():
    """It has no bridge and changes no setting of the host's network."""
    if os.getuid() != 0 or not shutil.which("dockerd"):
        pytest.skip("starting a Docker daemon needs root and Debian's docker.io")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        host = f"unix://{folder}/socket"
        options = [f"--host={host}", f"--pidfile={folder}/pid", "--bridge=none"]
        options += [f"--{name}-root={folder}/{name}" for name in ("data", "exec")]
        options += [
            f"--{name}=false" for name in ("iptables", "ip6tables", "ip-forward", "ip-masq")
        ]
        log = Path(folder, "log")
        with (
            open(log, "w") as file,
            subprocess.Popen(["dockerd", *options], stderr=file) as process,
        ):
            try:
                wait_for(lambda: process.poll() is not None or "API listen" in log.read_text())
                if process.poll() is not None:
                    skip_unless_ci(f"dockerd can't run here: {log.read_text()[-300:]}")
                yield host
            finally:
                process.terminate()


@pytest.fixture
def client(daemon, workspace):
    workspace.env["DOCKER_HOST"] = daemon
    client = docker.DockerClient(daemon)
    yield client
    assert client.containers.list(all=True) == []
    client.close()


@pytest.fixture(scope="module")
def own_image(daemon):
    """A profile for an image such as a user has: a Python of its own, and nothing of ours."""
    root = sysroot.provide(toolchain.host_arch(), ("python3-numpy",), lambda *_, **__: None)
    with bundle.archive() as tar:
        tar.add(root.path, ".")
        bundle.add_entry(tar, "/tmp/made-by-hand")
        docker.APIClient(daemon).import_image_from_data(bundle.finished(tar), "mine", "1")
    return 'image = "mine:1"\nplatform = "linux/amd64"\n'


def test_ppc64le_runs_in_a_container_made_from_the_sysroot(workspace, client):
    ran = assert_runs_on_power(workspace, "ppc64le-docker")
    assert ran.report["targets"][0]["runner"] == "docker"
    workspace.root = REPOSITORY
    ran = workspace.run(
        ISOARCH, "run-matrix", "--arch", "ppc64le-docker", "--no-repeat", "-k", "silu_backward"
    )
    assert ran.code == 0, ran.out


def test_the_users_own_image_has_no_network_and_leaves_no_file(workspace, client, own_image):
    workspace.store(TEST, v="a")
    workspace.profile("mine", own_image + 'compiler = "clang"')
    workspace.write(
        "test_a.py",
        """
        import os, networkx, numpy
        def test_x(golden):
            assert os.environ["CC"] == "clang"
            assert os.path.exists("/tmp/made-by-hand") and "dist-packages" in numpy.__file__
            assert open("/proc/net/route").read().count("\\n") <= 1
            open("litter", "w").close()
            golden.text("a", name="v")
        """,
    )
    before = set(workspace.root.rglob("*"))
    ran = workspace.isoarch("run-matrix", "--arch", "mine", "-n", "2")
    assert ran.code == 0, ran.out
    assert set(workspace.root.rglob("*")) == before


def test_the_time_zone_is_varied_in_an_image_that_has_no_zone_names(workspace, client, own_image):
    workspace.profile("mine", own_image)
    workspace.write("test_a.py", "import time\ndef test_x(golden): golden.array(time.timezone)")
    ran = workspace.matrix("--arch=mine", "--replay=locale=2", command="shake")
    assert ran.outcomes == {"test_x array mine": "unstable"}, ran.out


def test_a_gpu_is_asked_for_and_its_absence_is_no_pass(workspace, client, own_image):
    if shutil.which("nvidia-smi"):
        pytest.skip("this machine may have a GPU to give")
    workspace.profile("gpu", own_image + 'device = "cuda"')
    workspace.write("test_a.py", "def test_x(golden, target): golden.text(target.device)")
    ran = workspace.matrix("--arch", "gpu")
    assert (ran.code, ran.report["targets"][0]["status"]) == (3, "unavailable")
    assert "GPU" in ran.report["targets"][0]["reason"]


def test_containers_are_removed_after_crashes_and_timeouts(workspace, client, own_image):
    workspace.profile("mine", own_image)
    assert_disasters_are_survived(workspace, "mine")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=str)
def test_the_container_is_removed_on_a_signal(workspace, client, own_image, number):
    workspace.profile("mine", own_image)
    workspace.write("test_a.py", STUCK)
    controller = workspace.start("run-matrix", "--arch", "mine")
    wait_for(lambda: any("/started" in str(each.diff()) for each in client.containers.list()))
    controller.send_signal(number)
    controller.communicate(timeout=60)
    assert controller.returncode == 128 + number


@pytest.mark.slow
def test_a_shake_varies_every_factor_in_an_image_with_no_compiler(workspace, client, own_image):
    workspace.profile("mine", own_image)
    assert_every_factor_is_varied(workspace, "mine")
    assert_causes_are_isolated(workspace, "mine")


@pytest.mark.slow
def test_a_shake_varies_every_factor_in_an_emulated_container(workspace, client):
    assert_every_factor_is_varied(workspace, "ppc64le-docker")


@pytest.mark.slow
def test_each_revision_has_its_own_sources_there(workspace, client, own_image):
    workspace.profile("mine", own_image)
    assert_each_revision_has_its_own_sources(workspace, "mine")
