"""Every program that starts is the target's, a known tool, or named. A shake reaches each."""

import shlex
import shutil
import subprocess
import sys

import pytest

from tests.harness.support import needs_x86_64

TARGETS = ("--arch", "x86_64", "--arch", "ppc64le", "--no-repeat")
SIGN = '#include <stdio.h>\nint main() { volatile char c = -1; printf("%d\\n", c); }\n'
STARTER = """
    #include <spawn.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int main(int count, char **words) {
        char *none[] = {NULL};
        pid_t child;
        if (!strcmp(words[1], "system")) return clearenv(), system(words[2]);
        if (!strcmp(words[1], "execle")) return execle(words[2], words[2], NULL, none);
        return posix_spawn(&child, words[2], NULL, NULL, words + 2, none) || wait(NULL) < 0;
    }
    """
WRAPPERS = (
    "{}",
    "env -i {}",
    "timeout 60 {}",
    "echo | xargs {}",
    "find . -maxdepth 0 -exec {} ';'",
    "awk 'BEGIN {{ system(\"{}\") }}'",
    "./starter system {}",
    "./starter execle {}",
    "./starter spawn {}",
    "python3 -Sc 'import subprocess; subprocess.run(\"{}\", env={{}})'",
)
LISTER = r"""
    #define _GNU_SOURCE
    #include <dirent.h>
    #include <fcntl.h>
    #include <fts.h>
    #include <ftw.h>
    #include <glob.h>
    #include <stdio.h>
    static FILE *out;
    static int show(const char *path, const struct stat *status, int kind, struct FTW *place) {
        return fprintf(out, "%s %d %d %d\n", path, kind, place->base, place->level) < 0;
    }
    int main() {
        struct dirent **list;
        glob_t found;
        out = fopen("scandir", "w");
        for (int n = scandir("d", &list, NULL, NULL); n--;) fprintf(out, "%s\n", list[n]->d_name);
        out = fopen("sorted", "w");
        for (int n = scandir("d", &list, NULL, alphasort); n--;) fputs(list[n]->d_name, out);
        out = fopen("glob", "w"), glob("d/*", GLOB_NOSORT, NULL, &found);
        for (size_t n = 0; n < found.gl_pathc; n++) fprintf(out, "%s\n", found.gl_pathv[n]);
        out = fopen("nftw", "w"), nftw("d/", show, 4, FTW_PHYS), nftw("d", show, 4, FTW_DEPTH);
        out = fopen("fts", "w");
        FTS *tree = fts_open((char *[]){"d", NULL}, FTS_PHYSICAL, NULL);
        for (FTSENT *at; (at = fts_read(tree));) fprintf(out, "%s\n", at->fts_path);
        char batch[4096];
        out = fopen("getdents", "w");
        long size = getdents64(open("d", O_RDONLY), batch, sizeof batch);
        for (long at = 0; at < size; at += ((struct dirent64 *)(batch + at))->d_reclen)
            fprintf(out, "%s\n", ((struct dirent64 *)(batch + at))->d_name);
    }
    """


def compile_here(folder, name, source, *flags):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["cc", "-xc", "-", "-o", folder / name, *flags], input=source, text=True, check=True
    )
    return folder / name


def programs(ran):
    return {e["what"] for e in ran.report["targets"][-1]["unexamined"] if e["kind"] == "program"}


@pytest.fixture
def starting(workspace, emulation):
    workspace.write("sign.c", SIGN)
    workspace.write("starter.c", STARTER)
    workspace.write("Makefile", "all: sign starter\n\tcc -static -o static starter.c\n")
    return workspace


@needs_x86_64
def test_a_program_of_the_hosts_is_named_behind_each_kind_of_wrapper(starting, tmp_path_factory):
    first = compile_here(folder := tmp_path_factory.mktemp("host"), "first", SIGN)
    wrappers = [*WRAPPERS, "./static execle {}", "./static system {}"]
    copies = [shutil.copy(first, folder / f"host{n}") for n in range(len(wrappers))]
    lines = [wrapper.format(copy) for wrapper, copy in zip(wrappers, copies, strict=True)]
    # Neither a static program nor one with a tool's name gets by.
    compile_here(folder, "alone", SIGN, "-static")
    lines += [f"./static spawn {folder}/alone", str(shutil.copy(first, folder / "sort"))]
    starting.write("all.sh", "\n".join([*lines, "./sign"]))
    ran = starting.matrix("--build", "make", "--run", "sh all.sh", *TARGETS)
    # A shell that nothing could follow stands for what it ran.
    assert programs(ran) == {"alone", "sort", "sh", *(f"host{n}" for n in range(len(wrappers) - 1))}
    assert (ran.code, ran.result("", "ppc64le")["outcome"]) == (1, "not-run")


@needs_x86_64
def test_a_program_of_the_targets_is_emulated_behind_each_kind_of_wrapper(starting):
    starting.write("all.sh", "\n".join(wrapper.format("./sign") for wrapper in WRAPPERS))
    ran = starting.matrix(
        "--build", "make", "--run", "sh -c 'sh all.sh | sort | uniq -c'", *TARGETS
    )
    assert (programs(ran), f"{len(WRAPPERS)} 255" in ran.out) == (set(), True), ran.out


@needs_x86_64
def test_a_build_and_the_settings_may_let_the_hosts_programs_run(starting, tmp_path_factory):
    host = compile_here(tmp_path_factory.mktemp("host"), "generator", SIGN)
    build = ["--build", f"sh -c 'make sign && {host} > made'", *TARGETS]
    ran = starting.matrix(*build, "--run", "sh -c './sign > /dev/null'")
    assert (ran.code, programs(ran)) == (0, {"generator"})
    ran = starting.matrix(*build, "--run", "sh -c './sign > /dev/null'", "--output", "made")
    assert "ran the host's generator" in ran.result("", "ppc64le")["message"]
    starting.write("pyproject.toml", '[tool.isoarch]\nhost_programs = ["generator"]')
    assert starting.matrix(*build, "--run", f"sh -c './sign > /dev/null; {host}'").code == 0


@needs_x86_64
def test_a_test_that_owes_something_to_a_program_of_the_hosts_is_not_run(workspace, emulation):
    workspace.write("venv/pyvenv.cfg", "")
    compile_here(workspace.root / "venv/bin", "tool", SIGN)
    workspace.write("sign.c", SIGN)
    workspace.write(
        "test_a.py",
        """
        import pytest, subprocess

        @pytest.fixture(scope="module")
        def made(): return subprocess.getoutput("venv/bin/tool")

        def test_first(made, golden): golden.text(made)
        def test_second(made, golden): golden.text(made)
        def test_direct(golden): golden.text(str(subprocess.check_output("venv/bin/tool", env={})))
        def test_own(target, golden):
            golden.text(subprocess.getoutput(f"{target.compile('sign.c')} | cat"))
        """,
    )
    ran = workspace.matrix("--no-goldens", *TARGETS)
    assert {name: o for name, o in ran.outcomes.items() if name.endswith("ppc64le")} == {
        "test_first ppc64le": "not-run",
        "test_second ppc64le": "not-run",
        "test_direct ppc64le": "not-run",
        "test_own text ppc64le": "failed",
    }
    assert (ran.code, programs(ran)) == (1, {"tool"})


def test_a_shake_reaches_each_way_to_list_through_a_cleared_environment(workspace):
    for name in "a", "b", "c/e", "c/f":
        workspace.write(f"d/{name}", "")
    compile_here(workspace.root, "lister", LISTER)
    ran = workspace.matrix("--run", "env -i ./lister", command="shake")
    causes = {r["name"]: [c["factor"] for c in r["causes"]] for r in ran.report["results"]}
    assert {name: found for name, found in causes.items() if found} == {
        name: ["directory-order"] for name in ("scandir", "glob", "nftw", "fts", "getdents")
    }
    # The same entries as the C library's own walks give.
    script = "./lister && sort scandir glob nftw fts getdents && rm scandir glob nftw fts getdents"
    assert workspace.matrix("--run", f"sh -c '{script}'", "--runs=2", command="shake").code == 0


def test_a_program_that_a_shake_cannot_reach_is_named(workspace):
    compile_here(workspace.root, "alone", SIGN, "-static")
    workspace.write(
        "test_a.py", "import os\ndef test_x(golden): golden.text(str(os.system('./alone')))"
    )
    isolated = f"{shlex.quote(sys.executable)} -IS -c 1"
    for work, name in (
        (["--run", "timeout 9 ./alone"], "alone"),
        ([], "alone"),
        (["--run", isolated], "python"),
    ):
        ran = workspace.matrix(*work, "--runs=2", command="shake")
        listed = {e["what"]: e["where"] for e in ran.report["targets"][0]["unexamined"]}
        assert (ran.code, f"not in {name}" in listed["address-order"]) == (0, True)
