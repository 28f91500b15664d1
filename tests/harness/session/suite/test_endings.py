"""A recorded value is judged whatever the test does afterwards, and no skip passes unchosen."""

ENDINGS = """
    import pytest

    def test_xfail(golden): golden.text({0!r}, name="v"); pytest.xfail("later")
    def test_skip(golden): golden.text({0!r}, name="v"); pytest.skip("later")

    @pytest.mark.xfail
    def test_marked(golden): golden.text({0!r}, name="v"); assert False

    @pytest.mark.xfail
    def test_marked_but_passing(golden): golden.text({0!r}, name="v")

    @pytest.fixture
    def skipping(golden): golden.text({0!r}, name="v"); pytest.skip("later")
    def test_fixture(skipping): pass
    """


def test_a_value_is_judged_though_its_test_then_skips_or_xfails(workspace):
    workspace.write("test_a.py", ENDINGS.format("a"))
    assert workspace.matrix("--accept").code == workspace.pytest().code == 0
    assert len(workspace.goldens()) == 5
    workspace.write("test_a.py", ENDINGS.format("b"))
    ran = workspace.matrix("--no-repeat")
    assert (ran.code, list(ran.outcomes.values()).count("failed")) == (1, 5)
    plain = workspace.pytest()
    assert (plain.code, "4 failed, 1 error" in plain.out) == (1, True), plain.out


def test_a_skip_for_want_of_a_module_is_no_pass_unless_the_profile_chose_it(workspace):
    workspace.write(
        "test_a.py",
        """
        import pytest

        def test_x(golden): golden.text("a", name="v")
        def test_asks(golden): pytest.importorskip("absent.part")
        def test_tries(golden):
            try: import absent
            except ImportError: pytest.skip("no absent")
        def test_chosen(golden): pytest.skip("not here")
        def test_no_golden(): pytest.importorskip("absent")
        """,
    )
    whole = "import pytest\npytest.importorskip('absent')\ndef test_y(golden): pass"
    workspace.write("test_b.py", whole)
    workspace.write("test_c.py", whole)
    for test in ("x", "asks", "tries", "chosen"):
        workspace.store(f"test_a.py::test_{test}", v="a")
    workspace.store("test_b.py::test_y", v="a")
    ran = workspace.matrix("-n", "2")
    missed = [name for name, outcome in ran.outcomes.items() if outcome == "not-run"]
    assert (ran.code, missed) == (1, ["test_b.py one", "test_asks one", "test_tries one"])
    assert 'without = ["absent"]' in ran.out
    workspace.profile("one", 'without = ["absent"]')
    assert workspace.matrix().code == 0


def test_a_gpu_that_the_tests_cannot_use_is_unavailable_unless_that_would_hide_a_failure(workspace):
    calls = ("cuInit", "cuDeviceGet", "cuDeviceGetName")
    driver = workspace.write("driver.c", "".join(f"int {c}() {{ return 0; }}" for c in calls))
    assert workspace.run("cc", "-shared", "-fPIC", driver, "-o", "libcuda.so.1").code == 0
    source = """
        class NoBindings(Exception): __isoarch_unavailable__ = True
        def test_x(golden, target): raise NoBindings(f"install the {target.device} extra")
        """
    workspace.write("test_a.py", source)
    found = {"LD_LIBRARY_PATH": str(workspace.root)}
    (target,) = workspace.matrix("--arch", "cuda", **found).report["targets"]
    assert (target["status"], target["reason"]) == ("unavailable", "install the cuda extra")
    workspace.write("test_b.py", "def test_y(target): assert target.device == 'cpu'")
    ran = workspace.matrix("--arch", "cuda", **found)
    assert ran.outcomes == {"test_x cuda": "not-run", "test_y cuda": "failed"}
