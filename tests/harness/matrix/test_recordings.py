"""Record there, judge here."""

import json
import os
import shutil
from unittest import mock

import pytest

from isoarch.errors import InputError
from isoarch.matrix.recordings import load_all, save_all
from isoarch.project import Project
from isoarch.record.recording import Recording, Status
from tests.harness.support import TEST, array, recording, run, text

OTHER = "test_a.py::test_y"


def test_a_recording_is_judged_and_accepted_without_its_tests(workspace):
    workspace.set_targets("one", "two", "cuda")
    test = workspace.write(
        "test_a.py", "def test_x(golden, target): golden.text(target.name, name='v')"
    )
    assert workspace.matrix("--arch", "one", "--arch", "two", "--record", "made").code == 1
    test.unlink()
    assert workspace.goldens() == {}
    shutil.move(workspace.root / "made/two", workspace.root / "job")
    ran = workspace.matrix("made", command="judge")
    assert (ran.code, [t["status"] for t in ran.report["targets"]]) == (
        3,
        ["ran", *["unavailable"] * 2],
    )
    assert (
        workspace.matrix("made", "job", "--accept", "--reason", "names", command="judge").code == 0
    )
    ran = workspace.matrix("job", "made", command="judge")
    assert (ran.code, ran.outcomes) == (0, {"test_x v one": "passed", "test_x v two": "passed"})
    assert {"cpu", "compiler", "python", "libc"} <= ran.report["targets"][0]["environment"].keys()


def test_a_recording_of_another_machine_does_not_stand_for_the_target(workspace):
    save_all([recording("ppc64le", run(TEST, text("a")))], workspace.root / "made")
    ran = workspace.matrix("made", "--arch", "ppc64le", "--accept", command="judge")
    assert (ran.code, workspace.goldens()) == (3, {})


def test_parts_of_one_target_are_joined_unless_they_overlap(tmp_path):
    for folder, test in (("a", TEST), ("b", OTHER), ("c", TEST)):
        save_all([recording("one", run(test, text(folder)))], tmp_path / folder)
    (joined,) = load_all(Project(tmp_path), [tmp_path / "a", tmp_path / "b"])
    assert [each.values[0].read() for each in joined.runs] == [b"a", b"b"]
    with pytest.raises(InputError, match="a second recording"):
        load_all(Project(tmp_path), [tmp_path])


def first_value(manifest):
    return manifest["recording"]["runs"][0]["values"][0]


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda m: m.update(isoarch_recording=4), "upgrade isoarch"),
        (lambda m: m["recording"].update(target="../../elsewhere"), "no target's name"),
        (lambda m: m["recording"].update(target="shared"), "no target's name"),
        (lambda m: m["recording"].update(runs=7), "Expected `array`.*runs"),
        (lambda m: m["recording"]["runs"][0].update(outcome="fine"), "Invalid enum value 'fine'"),
        (lambda m: first_value(m).update(sha256="../../etc/passwd"), "has no bytes"),
        (lambda m: first_value(m).update(check={"level": "any"}), "malformed"),
        (lambda m: first_value(m)["leaves"][0].update(shape=[2**40]), "does not fit"),
        (lambda m: first_value(m)["leaves"][0].update(dtype="a\n# end"), "malformed"),
        (lambda m: m.update(blobs={"a": 2**50}), "past the limit"),
        (lambda m: m.update(blobs={"a": 16}), "checksum"),
        (lambda m: m.update(blobs={"a": 15}), "truncated"),
    ],
)
def test_a_recording_is_checked_before_it_is_believed(tmp_path, tamper, message):
    save_all([recording("one", run(TEST, array([1.0, 2.0])))], tmp_path)
    path = tmp_path / "one/recording.json"
    manifest = json.loads(path.read_text())
    tamper(manifest)
    path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=message):
        load_all(Project(tmp_path), [tmp_path])


def test_a_recording_may_not_link_outside_its_folder(tmp_path):
    save_all([recording("one", run(TEST, text("a")))], tmp_path / "made")
    values = tmp_path / "made/one/values.bin"
    values.symlink_to(values.rename(tmp_path / "outside"))
    with pytest.raises(InputError, match="it is a link"):
        load_all(Project(tmp_path), [tmp_path / "made"])


def test_a_test_id_cannot_lead_a_golden_out_of_its_folder(workspace):
    save_all(
        [recording("one", run("../../x.py::../t", text("a", "../../v")))], workspace.root / "made"
    )
    assert workspace.matrix("made", "--accept", command="judge").code == 0
    assert len(workspace.goldens()) == 1


def test_a_part_that_could_not_run_is_not_hidden_by_one_that_did(tmp_path):
    save_all([Recording("one", "ssh", Status.UNAVAILABLE, "no host")], tmp_path / "lost")
    for whole, status in ((False, "unavailable"), (True, "ran")):
        save_all([recording("one", run(TEST, text("a")), whole=whole)], tmp_path / "ran")
        assert load_all(Project(tmp_path), [tmp_path])[0].status == status


def test_a_recording_of_other_source_is_refused_by_name(workspace):
    workspace.write("helper.py", "VALUE = 'a'")
    workspace.write("data.txt", "1")
    workspace.write("test_a.py", "from helper import VALUE\ndef test_x(golden): golden.text(VALUE)")
    assert workspace.matrix("--record", "made").code == 1
    workspace.write("README.md", "Words change no value.")
    assert workspace.matrix("made", "--accept", command="judge").code == 0
    assert workspace.matrix("made", command="judge").code == 0
    for name, named in (("helper.py", ""), ("data.txt", ""), ("test_b.py", " (new)")):
        workspace.write(name, "# edited")
        for command in (["judge", "made"], ["judge", "made", "--accept"], ["review", "made"]):
            ran = workspace.isoarch(*command)
            assert (ran.code, name + named in ran.err) == (2, True), ran.err


@pytest.mark.parametrize("sendfile", [os.sendfile, mock.Mock(side_effect=OSError)])
def test_large_and_small_values_are_saved_whole_and_in_order(tmp_path, monkeypatch, sendfile):
    monkeypatch.setattr(os, "sendfile", lambda to, of, at, size: sendfile(to, of, at, size // 2))
    contents = ["a", "b" * 100_000 + "c", "d", "e" * 200_000, "f"]
    values = (text(content, name=content[0]) for content in contents)
    save_all([recording("one", run(TEST, *values))], tmp_path / "first")
    save_all(load_all(Project(tmp_path), [tmp_path / "first"]), tmp_path / "second")
    (again,) = load_all(Project(tmp_path), [tmp_path / "second"])
    assert [value.read().decode() for value in again.runs[0].values] == contents
