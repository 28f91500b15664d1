"""Masking hides every secret, and never a difference."""

import pytest

from isoarch.record.secrets import Secrets

TOKEN, PASSWORD = "Zq7" + "x9Kd2mWp4LtR8vB3nC5yH", "hunter22"


def everything_written(workspace, ran):
    files = [path for path in (workspace.root / "out").rglob("*") if path.is_file()]
    texts = [path.read_text(errors="replace") for path in files]
    return "".join([ran.out, ran.err, str(ran.report), *texts])


@pytest.fixture
def reported(workspace):
    workspace.set_targets("one", "two")
    (workspace.root / "out").mkdir()
    forms = ["--record", "out/rec", "--html", "out/h", "--junit", "out/j", "--markdown", "out/m"]

    def run(*arguments, **env):
        ran = workspace.matrix(*arguments, *forms, "--no-repeat", "--annotations", **env)
        return ran, everything_written(workspace, ran)

    return run


def test_two_secrets_that_are_masked_still_differ(workspace, reported):
    script = "sh -c '[ $WHO = one ] && echo $A_PASSWORD || echo $B_PASSWORD'"
    ran, written = reported("--run", script, A_PASSWORD=PASSWORD, B_PASSWORD="swordfish")
    assert (ran.code, PASSWORD in written, "swordfish" in written) == (1, False, False)
    workspace.profile("two", '[env]\nA_PASSWORD = "swordfish"')
    ran, written = reported("--run", "printenv A_PASSWORD", A_PASSWORD=PASSWORD)
    assert (ran.code, PASSWORD in written, "swordfish" in written) == (1, False, False)


def test_a_secret_that_one_profile_knows_is_masked_alike_everywhere(workspace, reported):
    workspace.profile("two", f'[env]\nA_TOKEN = "{TOKEN}"\nA_PASSWORD = "{PASSWORD}"')
    script = f"sh -c 'echo {TOKEN} {PASSWORD} | tee {TOKEN}.txt {PASSWORD}.log; mkdir {PASSWORD}'"
    ran, written = reported("--run", script, "--ignore", f"{PASSWORD}.log")
    assert (ran.code, TOKEN in written, PASSWORD in written) == (0, False, False)


def test_a_secret_is_masked_as_a_key_a_name_and_a_parameter(workspace, reported):
    workspace.write(
        "test_a.py",
        """
        import os, numpy, pytest

        @pytest.mark.parametrize("secret", [os.environ["A_TOKEN"], os.environ["A_PASSWORD"]])
        def test_x(golden, secret):
            table = {os.environ["A_TOKEN"]: float(os.environ["WHO"] == "one")}
            golden.array(table, name=os.environ["A_TOKEN"])
            numpy.testing.assert_equal(table, table)
        """,
    )
    ran, written = reported("--asserts", A_TOKEN=TOKEN, A_PASSWORD=PASSWORD)
    assert (ran.code, TOKEN[4:16] in written, PASSWORD in written) == (1, False, False)
    assert workspace.isoarch("judge", "out/rec").code == 1


def test_a_models_settings_stay_readable():
    settings = {"MAX_TOKENS": "131072", "PAD_TOKEN": "<|finetune_right_pad_id|>"}
    message = " ".join(settings.values())
    assert Secrets(settings).masked(message) == message
    assert Secrets({"DB_PASSWORD": "131072"}).masked("131072") == "***"


PREFIXED = "ghp_x7Kq2mZp9Lw4Rt8Yv1Bn6Cd3Fs5Hj0Ae"


def test_a_token_from_the_environment_reaches_no_recording_and_no_report(workspace):
    workspace.write(
        "test_a.py",
        """
        import os, sys, pytest

        PREFIXED = os.environ["DEPLOY"]
        def test_shortened(): assert "Bearer " + PREFIXED + " and more besides" == ""
        def test_printed(): print(os.environ["DATABASE"], file=sys.stderr); assert False
        def test_skipped(): pytest.skip(os.environ["MY_PASSWORD"])
        def test_recorded(golden): golden.text(PREFIXED)
        @pytest.mark.parametrize("given", [PREFIXED, os.environ["DATABASE"]])
        def test_id(given): pass
        def test_dies(): os.write(2, PREFIXED.encode()); os._exit(3)
        """,
    )
    secrets = {"DEPLOY": PREFIXED, "MY_PASSWORD": "hunter22", "DATABASE": "pg://me:s3same@db/x"}
    reports = ["--junit", "out/j.xml", "--html", "out/p.html", "--markdown", "out/m.md"]
    ran = workspace.matrix("--record", "out", "--no-repeat", *reports, **secrets)
    files = [path for path in (workspace.root / "out").rglob("*") if path.is_file()]
    told = "".join([ran.out, ran.err, str(ran.report), *(path.read_text() for path in files)])
    assert "pg://me:***@db/x" in told
    pieces = [PREFIXED[at : at + 8] for at in range(len(PREFIXED) - 7)]
    assert [piece for piece in (*pieces, "hunter22", "s3same") if piece in told] == []


def test_a_token_in_a_commands_words_is_masked_too(workspace):
    arguments = ["--run", f"echo {PREFIXED}", "--arch", "one", "--arch", "two", "--record", "out"]
    ran = workspace.matrix(*arguments, DEPLOY=PREFIXED)
    files = [path for path in (workspace.root / "out").rglob("*") if path.is_file()]
    assert ran.code == 0
    assert PREFIXED not in "".join(
        [ran.out, str(ran.report), *(path.read_text() for path in files)]
    )


def test_masking_spares_ordinary_settings_and_keeps_texts_that_differ_apart():
    plain = {
        "SSH_AUTH_SOCK": "/tmp/agent.sock",
        "TOKENIZERS_PARALLELISM": "false",
        "BRANCH": "Fix-2-Failing-Tests-On-Power9",
    }
    message = " ".join(plain.values())
    assert Secrets(plain).masked(message) == message
    secrets = Secrets({"A_TOKEN": PREFIXED, "B_TOKEN": PREFIXED[::-1]})
    assert secrets.hashed(PREFIXED.encode()) != secrets.hashed(PREFIXED[::-1].encode())
