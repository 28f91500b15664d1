"""What a watched session notes of each test."""

import json
import subprocess
import sys

from isoarch.record.usage import WATCHED, Held, file_for

CONFTEST = """
from isoarch.session.suite.watching import Watching
def pytest_configure(config): config.pluginmanager.register(Watching(config.rootpath))
"""
TESTS = """
import numpy as np
from numpy import tanh
WIDE = np.ones(2, "g")
def test_named_nowhere(): assert float(WIDE[0] / 3)
def test_imported_ufunc(): assert tanh(1.0)
def test_library_calls_it(): assert np.sinc(0.5)
def test_failing(): assert not np.array([np.nan]).tobytes()
def test_idle():
    if not np:
        np.exp(np.longdouble(1))
"""


def test_each_test_is_credited_with_what_it_ran_and_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_a.py").write_text(TESTS)
    monkeypatch.setenv(WATCHED, str(tmp_path))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True)
    assert b"1 failed, 4 passed" in done.stdout

    def usage(name):
        return json.loads((tmp_path / file_for(f"test_a.py::test_{name}")).read_text())

    assert usage("named_nowhere")["held"] == [Held.LONG_DOUBLE]
    assert "tanh" in usage("imported_ufunc")["own"]
    assert "sinc" in usage("library_calls_it")["own"]
    assert "sin" in {*usage("library_calls_it")["functions"]} - {*usage("library_calls_it")["own"]}
    assert "ndarray.tobytes" in usage("failing")["own"]
    assert usage("failing")["held"] == [Held.NAN]
    assert not {"exp", "longdouble", "tanh"} & {*usage("idle")["functions"]}
    assert not usage("idle")["held"]
