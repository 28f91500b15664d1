import json

import pytest

from isoarch.errors import InputError, IsoarchError
from isoarch.project import Project
from isoarch.targets.arches import host_machine
from isoarch.targets.profile import Profile, load_profile


def load(workspace, name):
    return load_profile(Project(workspace.root), name)


def test_a_profile_adds_to_the_one_that_it_extends(workspace):
    workspace.profile("a", 'extends = "ppc64le"\npackages = ["aa"]\n[env]\nX = "1"\nY = "1"')
    workspace.profile("b", 'extends = "a"\npackages = ["bb"]\n[env]\nY = 2')
    profile = load(workspace, "b")
    assert (profile.arch, profile.packages) == ("ppc64le", ("aa", "bb"))
    assert profile.env == {"X": "1", "Y": "2"}


def test_a_profile_may_extend_the_built_in_one_that_it_replaces(workspace):
    workspace.profile("ppc64le", 'extends = "ppc64le"\ncflags = ["-O1"]')
    profile = load(workspace, "ppc64le-docker")
    assert (profile.arch, profile.cflags, profile.runner) == ("ppc64le", ("-O1",), "docker")


@pytest.mark.parametrize(
    ("name", "arch", "device"),
    [
        ("ppc64le", "ppc64le", "cpu"),
        ("s390x_torch", "s390x", "cpu"),
        ("like-s390x", host_machine(), "cpu"),
        ("arm64-old", "aarch64", "cpu"),
        ("cuda", host_machine(), "cuda"),
        ("cuda-simulated", host_machine(), "cpu"),
    ],
)
def test_a_profile_is_the_machine_that_it_is_named_after(workspace, name, arch, device):
    workspace.profile(name, 'packages = ["python3-torch"]')
    workspace.profile("child", f'extends = "{name}"')
    for profile in (load(workspace, name), load(workspace, "child")):
        assert (profile.arch, profile.device) == (arch, device)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_profile_saved_on_windows_reads_like_a_clean_one(workspace, encoding):
    text = 'arch = "PPC64EL"\r\nrunner = "QEMU"\r\n'
    (workspace.root / "arch_profiles/Power.TOML").write_bytes(text.encode(encoding))
    assert load(workspace, "POWER") == Profile("power", "ppc64le", False, "qemu")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '\n# packages\npakages = ["a"]',
            'p.toml:2: unknown key "pakages". Did you mean "packages"?',
        ),
        ('arch = "ppc64le"\npackages = "python3-torch"', 'p.toml:2: "packages" must be a list'),
        ('packages = ["--purge"]', 'p.toml:1: "--purge" is not valid in "packages"'),
        ('hosts = ["-oProxyCommand=x"]', 'p.toml:1: "-oProxyCommand=x" is not valid in "hosts"'),
        ('runner = "qumu"', 'p.toml:1: unknown runner "qumu". Did you mean "qemu"?'),
        ('arch = "ppc64"', 'p.toml:1: unknown arch "ppc64". Did you mean "ppc64le"?'),
        ('extends = "p"', 'p.toml:1: no profile "p" to extend'),
        ('extends = "q"', 'q.toml:1: extending "p" makes a cycle'),
        ('optional = "yes"', 'p.toml:1: "optional" must be true or false'),
        ('[env]\nA = "1"\ncflags = []', 'p.toml:3: "cflags" must be a string. Other keys go above'),
        ('cpu = "a"\narch = ', "p.toml:2: not valid TOML"),
        ('runner = "ssh"', "p.toml:1: the ssh runner needs hosts"),
    ],
)
def test_a_bad_profile_is_named_with_its_line(workspace, text, message):
    workspace.profile("q", 'extends = "p"')
    workspace.profile("p", text)
    with pytest.raises(IsoarchError) as error:
        load(workspace, "p")
    assert message in str(error.value)


def test_targets_lists_every_profile_with_what_it_needs(workspace):
    nowhere = {
        "ISOARCH_CACHE": str(workspace.root / "cache"),
        "DOCKER_HOST": f"unix://{workspace.root}/none",
    }
    ran = workspace.isoarch("targets", "--json", "-", CUDA_VISIBLE_DEVICES="", **nowhere)
    rows = {row["name"]: row for row in json.loads(ran.out)["targets"]}
    assert {
        "x86_64",
        "x86_64-clang",
        "x86_64-baseline",
        "x86_64-debian",
        "aarch64",
        "s390x",
    } < rows.keys()
    assert rows["one"]["status"] == "ready"
    assert rows["ppc64le"]["status"] != "ready"
    assert "DOCKER_HOST" in rows["ppc64le-docker"]["reason"]
    assert (rows["cuda"]["status"], rows["cuda"]["optional"]) == ("unavailable", True)


def test_a_profiles_variable_is_utf_8_in_any_locale(workspace):
    workspace.profile("one", '[env]\nWHO = "Zoë"')
    workspace.write(
        "test_a.py", "import os\ndef test_x(): assert os.environb[b'WHO'] == b'Zo\\xc3\\xab'"
    )
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert workspace.matrix(**ascii_only).outcomes == {"test_x one": "passed"}


def test_one_invalid_profile_does_not_hide_the_others(workspace):
    workspace.profile("broken", "pakages = []")
    ran = workspace.isoarch("targets")
    assert (ran.code, "s390x" in ran.out, "broken.toml:1" in ran.err) == (2, True, True)


@pytest.mark.parametrize(
    "name, content, said",
    [
        ("power9", "", "names a CPU"),
        ("arm-small", 'cflags = ["-Os"]', "names a CPU"),
        ("gpu", "optional = true", "no GPU"),
        ("fast", "# to do", "it is empty"),
    ],
)
def test_a_profile_that_would_pass_under_a_false_name_is_refused(workspace, name, content, said):
    workspace.profile(name, content)
    with pytest.raises(InputError, match=said):
        load_profile(Project(workspace.root), name)
