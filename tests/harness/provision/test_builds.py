"""Projects with extensions, built unedited for each target, and compilers on awkward hosts."""

import os
import shutil
import subprocess
import sys

import pytest

from isoarch.provision import cache, debian, requirements, sysroot, toolchain
from isoarch.targets.arches import ARCHES
from isoarch.targets.target import no_progress
from tests.harness.support import needs_x86_64

pytestmark = needs_x86_64

CYTHON = """
    cimport numpy as cnp
    cnp.import_array()

    def first_as_char(cnp.ndarray[cnp.uint8_t] raw):
        return <int>(<char *>cnp.PyArray_DATA(raw))[0]
    """
C = """
    #include <Python.h>
    #include <numpy/arrayobject.h>
    static PyObject *first(PyObject *self, PyObject *raw) {
        return PyLong_FromLong(*(char *)PyArray_DATA((PyArrayObject *)raw));
    }
    static PyObject *by(PyObject *m, PyObject *no) { return PyUnicode_FromString(__VERSION__); }
    static PyMethodDef methods[] = {{"first_as_char", first, METH_O}, {"by", by, METH_NOARGS}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_raw", NULL, -1, methods};
    PyMODINIT_FUNC PyInit__raw(void) { import_array(); return PyModule_Create(&module); }
    """
SETUP = """
    import numpy, setuptools
    raw = setuptools.Extension("mine._raw", ["mine/_raw.{}"], [numpy.get_include()])
    setuptools.setup(packages=["mine"], ext_modules=[raw])
    """
MESON = """
    project('mine', 'c', 'cython')
    py = import('python').find_installation(pure: false)
    numpy = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true)
    py.extension_module('_raw', 'mine/_raw.pyx', subdir: 'mine', install: true,
        c_args: ['-I' + numpy.stdout().strip()])
    py.install_sources('mine/__init__.py', subdir: 'mine')
    """
CMAKE = """
    cmake_minimum_required(VERSION 3.21)
    project(mine C)
    find_package(Python COMPONENTS Interpreter Development.Module NumPy REQUIRED)
    python_add_library(_raw MODULE mine/_raw.c WITH_SOABI)
    target_link_libraries(_raw PRIVATE Python::NumPy)
    install(TARGETS _raw DESTINATION mine)
    """
PROJECTS = {
    "setuptools": ("setuptools.build_meta", {"setup.py": SETUP.format("c"), "mine/_raw.c": C}),
    "setuptools cython": (
        "setuptools.build_meta",
        {"setup.py": SETUP.format("pyx"), "mine/_raw.pyx": CYTHON},
    ),
    "meson-python cython": ("mesonpy", {"meson.build": MESON, "mine/_raw.pyx": CYTHON}),
    "scikit-build-core": ("scikit_build_core.build", {"CMakeLists.txt": CMAKE, "mine/_raw.c": C}),
}
TESTS = """
    import numpy, pytest
    from mine import _raw

    def test_x(): assert _raw.first_as_char(numpy.uint8([255])) != pytest.approx(0)
    """


def write_project(workspace, needs):
    backend, files = PROJECTS[needs]
    system = (
        f'[build-system]\nrequires = {[*needs.split(), "numpy>=2"]}\nbuild-backend = "{backend}"'
    )
    files = files | {"pyproject.toml": f'{system}\n[project]\nname = "mine"\nversion = "1"'}
    for name, text in {**files, "mine/__init__.py": "", "test_a.py": TESTS}.items():
        workspace.write(name, text)


@pytest.mark.slow
@pytest.mark.parametrize("needs", PROJECTS)
def test_a_project_that_needs_numpy_to_build_is_built_for_each_target(workspace, emulation, needs):
    write_project(workspace, needs)
    ran = workspace.matrix("--asserts", "--no-repeat", "--arch", "x86_64", "--arch", "ppc64le")
    assert "expected -1, found 255" in ran.out, ran.out


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
def test_a_profiles_compiler_and_flags_build_the_extension_that_it_tests(workspace):
    write_project(workspace, "setuptools")
    workspace.profile("mine", 'extends = "x86_64-clang"\ncflags = ["-funsigned-char"]')
    # The user's own build, which serves only where nothing is built otherwise.
    workspace.write(f"mine/_raw.cpython-3{sys.version_info[1]}-x86_64-linux-gnu.so", "not this one")
    check = "def test_y(): assert 'Clang' in _raw.by()\n"
    check += "    def test_z(): assert _raw.first_as_char(numpy.uint8([255])) == 255"
    workspace.write("test_a.py", TESTS + check)
    assert set(workspace.matrix("--arch", "mine").outcomes.values()) == {"passed"}


def test_a_requirement_gets_the_hosts_version_where_that_is_allowed():
    mine = f"pytest=={pytest.__version__}"
    wanted = ["pytest", "pytest>=8", "pytest<8", "not-installed", "./a.whl"]
    assert list(map(requirements._at_the_hosts_version, wanted)) == [mine, mine, *wanted[2:]]


def test_the_cache_the_project_and_temporary_files_may_have_any_path(
    workspace, emulation, tmp_path_factory
):
    odd = tmp_path_factory.mktemp("odd") / "it's a, b"
    (odd / "cache/targets").mkdir(parents=True)
    (odd / "temporary files").mkdir()
    assert workspace.isoarch("prepare", "ppc64le").code == 0
    for name in ("qemu-*", "gcc-ppc64le-*", "sysroot-ppc64le-*"):
        for entry in (cache.cache_root() / "targets").glob(name):
            (odd / "cache/targets" / entry.name).symlink_to(entry)
    workspace.root = odd / "my project"
    workspace.write(
        "a b.cpp", '#include <cstdio>\nint main() { volatile char c = -1; printf("%d", c); }'
    )
    places = {"ISOARCH_CACHE": str(odd / "cache"), "TMPDIR": str(odd / "temporary files")}
    build = ["--build", "sh -c '$CXX \"a b.cpp\" -o tool'", "--run", "./tool"]
    ran = workspace.matrix(*build, "--arch", "ppc64le", "--arch", "x86_64", **places)
    assert "+ 255" in ran.out, ran.out
    assert "could not vary" not in ran.out


@pytest.mark.slow
@pytest.mark.skipif(os.getuid() != 0, reason="needs root, for chroot")
def test_the_provisioned_compiler_runs_on_a_host_with_no_glibc_of_its_own(tmp_path, emulation):
    """Then it runs beside any glibc. This host has only a static shell."""
    arch = ARCHES["ppc64le"]
    tools, root = toolchain.tools(arch, "gcc", no_progress), sysroot.provide(arch, (), no_progress)
    compilers = toolchain.compilers(arch, "gcc", tools, root.path)
    debian.unpack("amd64", ("busybox-static",), host := tmp_path / "host", "a shell", no_progress)
    (host / "bin/sh").symlink_to("busybox")
    (host / "tmp").mkdir(exist_ok=True)
    for folder in (tools, root.path, *compilers.folders):
        shutil.copytree(folder, host / folder.relative_to("/"), symlinks=True)
    (host / "a.cpp").write_text("#include <iostream>\nint main() { std::cout << 1; }")
    command = ["chroot", host, "/bin/sh", "-c", f"{compilers.commands[1]} a.cpp -o a"]
    subprocess.run(command, check=True, env={"PATH": "/usr/sbin:/usr/bin:/bin"})
    assert (host / "a").read_bytes()[18] == 21  # EM_PPC64
