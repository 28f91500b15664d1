"""The 32-bit targets, riscv64, the baseline's hidden CPU, and `--arch all`."""

import subprocess
from pathlib import Path

import pytest

from isoarch.cli.selection import select_profiles
from isoarch.matrix.recorder import Recorder
from isoarch.project import Project
from isoarch.record import probe
from isoarch.record.wire import Command, Mode
from isoarch.targets.profile import load_profile
from isoarch.targets.target import no_progress
from isoarch.work import Request
from tests.harness.support import REPOSITORY, needs_x86_64

pytestmark = needs_x86_64
CPUS = {"x86_64", "x86_64-baseline", "ppc64le", "aarch64", "s390x", "i686", "armhf"}


@pytest.mark.parametrize(
    ("suite", "python", "riscv64"),
    [("bookworm", True, None), ("bookworm", False, "optional"), ("trixie", True, "required")],
)
def test_all_is_each_cpu_that_can_serve_the_work(tmp_path, monkeypatch, suite, python, riscv64):
    monkeypatch.setenv("ISOARCH_SUITE", suite)
    profiles, required = select_profiles(Project(tmp_path), ["all", "i686"], python=python)
    assert profiles[0].name == "x86_64"
    assert sorted(p.name for p in profiles) == sorted([*CPUS, *["riscv64"] * bool(riscv64)])
    assert required == {*CPUS, *["riscv64"] * (riscv64 == "required")}


def test_the_compiled_probe_tells_a_wrong_answer_and_a_wrong_machine(tmp_path):
    source = probe.__file__.replace(".py", ".c")
    (tmp_path / "wrong.c").write_text("double tanh(double x) { return 1; }")
    subprocess.run(["cc", source, "wrong.c", "-lm"], cwd=tmp_path, check=True)
    machine, answer = probe.wrong_compiled_answers([tmp_path / "a.out"], "riscv64")
    assert machine == "uname gave x86_64, not riscv64"
    assert answer.startswith("math.tanh(2.0) gave 1.0")


def run_c(workspace, body, *targets, flags="-O2", more=()):
    includes = "#include <stdio.h>\n#include <dirent.h>\n"
    workspace.write("a.c", f"{includes}int main(int n, char **words) {{ {body} }}")
    arches = [f"--arch={name}" for name in ("x86_64", *targets)]
    return workspace.matrix(*arches, "--build", f"cc {flags} a.c -o a", "--run", "./a", *more)


def first_cause(ran):
    (cause, *_), *_ = (r["causes"] for r in ran.report["results"] if r.get("causes"))
    return cause["factor"], cause["confidence"]


@pytest.mark.skipif(" avx " not in Path("/proc/cpuinfo").read_text(), reason="this CPU has no AVX")
@pytest.mark.usefixtures("emulation")
def test_on_the_baseline_a_programs_own_check_sees_no_avx_even_if_built_for_this_cpu(workspace):
    body = """
        #ifdef __AVX__
        puts("built for AVX");
        #endif
        printf("%d %d\\n", !!__builtin_cpu_supports("avx"), !!__builtin_cpu_supports("fma"));
    """
    ran = run_c(workspace, body, "x86_64-baseline", flags="-march=native", more=["--no-repeat"])
    assert (ran.code, "+ 0 0" in ran.out, "- built for AVX" in ran.out) == (1, True, True), ran.out


@pytest.mark.usefixtures("emulation")
def test_on_the_baseline_a_program_that_saw_the_real_cpu_is_listed(workspace):
    ran = workspace.matrix("--arch=x86_64", "--arch=x86_64-baseline", "--run", "factor 91")
    home, baseline = (target["unexamined"] for target in ran.report["targets"])
    assert (ran.code, home, [each["kind"] for each in baseline]) == (0, [], ["factor"])


GUARD = 'volatile int t = 567; volatile double kept = t / 10.0; printf("%d\\n", kept == t / 10.0);'
FLOATS = 'volatile float a = 16777216, b = 1; printf("%.1f\\n", (double)(a + b - a));'
KERNEL = 'printf("%d\\n", !!__builtin_cpu_supports("avx"));'


@pytest.mark.slow
@pytest.mark.usefixtures("emulation")
@pytest.mark.parametrize(
    ("body", "target", "flags", "cause"),
    [
        (GUARD, "i686", "-O2", ("excess-precision", "confirmed")),
        (FLOATS, "s390x", "-O2 -std=c17", ("excess-precision", "confirmed")),
        ('printf("%lu\\n", -1ul / 7);', "armhf", "-O2", ("word-size", "suspected")),
        ('printf("%d\\n", (char)-n);', "riscv64", "-O2", ("char-sign", "confirmed")),
        (KERNEL, "x86_64-baseline", "-O2", ("simd", "confirmed")),
    ],
    ids=["x87", "c17", "long", "char", "dispatch"],
)
def test_each_targets_own_trait_is_named_first(workspace, body, target, flags, cause):
    ran = run_c(workspace, body, target, flags=flags, more=["--explain"])
    assert first_cause(ran) == cause, ran.out


@pytest.mark.slow
@pytest.mark.usefixtures("emulation")
def test_a_clean_program_passes_on_every_cpu_though_it_lists_a_folder(workspace):
    body = 'for (DIR *d = opendir("."); readdir(d);) n++; printf("%d\\n", n);'
    ran = run_c(workspace, body, "all")
    assert (ran.code, len(ran.report["targets"])) == (0, len(CPUS) + 1), ran.out


@pytest.mark.slow
@pytest.mark.usefixtures("emulation")
def test_assertions_on_32_bits_differ_by_their_numbers_and_not_by_the_default_integer(workspace):
    workspace.write(
        "test_a.py",
        """
        import platform, subprocess
        import numpy as np
        from numpy.testing import assert_equal

        def test_machine(target):
            said = subprocess.check_output(["uname", "-m"])
            if {platform.machine(), said.decode().strip()} != {target.machine}: raise OSError
        def test_index(): assert_equal(np.argsort([3, 1, 2]), np.array([1, 2, 0], np.int32))
        def test_long_double(): assert np.longdouble(1) / 3 > 0
        def test_overflow(): assert (np.arange(2) + 70000).prod() > 0
        """,
    )
    ran = workspace.matrix("--asserts", "--arch=x86_64", "--arch=i686", "--arch=armhf")
    failed = {tuple(key.split()[::2]) for key, found in ran.outcomes.items() if found != "passed"}
    differing = [("test_overflow", "i686"), ("test_overflow", "armhf")]
    assert failed == {*differing, ("test_long_double", "armhf")}, ran.out
    assert [t["machine"] for t in ran.report["targets"]] == ["x86_64", "i686", "armv7l"]


SURVEY = r"""
#define _GNU_SOURCE
#include <dirent.h>
#include <ftw.h>
#include <glob.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
static int visit(const char *path, const struct stat *s, int kind, struct FTW *at) {
    return kind == FTW_F && printf("%s", path + at->base) < 0;
}
static int plain(const struct dirent *entry) { return entry->d_name[0] != '.'; }
static void *work(void *done) { return sem_post(done), malloc(100); }
int main(void) {
    DIR *folder = opendir("d");
    for (struct dirent *e; (e = readdir(folder));) if (plain(e)) printf("%s", e->d_name);
    struct dirent **list;
    int count = scandir("d", &list, plain, NULL);
    for (int i = 0; i < count; i++) printf(" %s" + !!i, list[i]->d_name);
    glob_t found;
    glob("d/*", GLOB_NOSORT, NULL, &found);
    for (int i = 0; i < found.gl_pathc; i++) printf(" %s" + !!i, found.gl_pathv[i] + 2);
    printf(" ");
    nftw("d", visit, 4, 0);
    struct timeval day;
    struct timespec now;
    gettimeofday(&day, NULL), clock_gettime(CLOCK_REALTIME, &now);
    printf(" %ld %ld %ld", (long)time(NULL), (long)day.tv_sec, (long)now.tv_sec);
    sem_t done;
    pthread_t thread;
    sem_init(&done, 0, 0), pthread_create(&thread, NULL, work, &done);
    now.tv_sec += 60;
    printf(" %d", sem_timedwait(&done, &now) | pthread_join(thread, NULL));
    printf(" %d\n", ((volatile char *)malloc(64))[40] != 0);
}
"""


@pytest.mark.slow
@pytest.mark.usefixtures("emulation")
@pytest.mark.parametrize("name", ["x86_64", "i686", "armhf", "riscv64"])
@pytest.mark.parametrize("heap", ["arena", "scatter"])
def test_the_preloaded_libraries_reach_each_twin_of_a_function(workspace, name, heap):
    project, request = Project(workspace.root), Request(mode=Mode(command=Command(("true",))))
    recorder = Recorder(project, load_profile(project, name), request, no_progress)
    target = recorder.target()
    names = ["listing", "clock", "turns", "entropy", "cores", "fill", heap]
    env = recorder.preloader.variables(names)
    assert not recorder.preloader.obstacles
    env |= {"ISOARCH_CLOCK_START": "900000000", "ISOARCH_FILL": "1", "ISOARCH_HEAP": "1"}
    workspace.write("a.c", SURVEY)
    for letter in "cadb":
        workspace.write(f"d/{letter}", "")
    large = ["-D_FILE_OFFSET_BITS=64"]
    for flags in ([], large, [*large, "-D_TIME_BITS=64"]):
        built = workspace.run("cc", "-w", *flags, "a.c", **target.inherited)
        assert built.code == 0, built.err
        for seed, order in enumerate(["abcd", "dcba"]):
            given = target.inherited | target.variables(env | {"ISOARCH_LISTING": str(seed)})
            ran = workspace.run(*target.facts.loader, "./a.out", **given)
            assert ran.out.split() == [*[order] * 4, *["900000000"] * 3, "0", "1"], (flags, ran)


@pytest.mark.slow
@pytest.mark.usefixtures("emulation")
def test_the_engine_gives_the_shared_bits_on_armhf_and_refuses_i686(workspace):
    workspace.root = REPOSITORY
    chosen = ("kernels/suite", "--no-repeat", "-k", "elementwise and float32")
    ran = workspace.isoarch("run-matrix", "--arch=armhf", *chosen)
    assert ran.code == 0, ran.out
    ran = workspace.isoarch("run-matrix", "--arch=i686", *chosen)
    assert "the engine does not run in a 32-bit Python on i686" in ran.out
