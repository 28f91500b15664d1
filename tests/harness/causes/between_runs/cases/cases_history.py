import ctypes
import decimal
import subprocess

from built import built


def test_innocent(golden):
    golden.array(1)


def test_loads_fast_math(target):
    # gcc links this into a library by itself only up to version 12.
    start_up = subprocess.check_output(["cc", "-print-file-name=crtfastmath.o"], text=True).strip()
    ctypes.CDLL(built(target, "fast.c", ["-ffast-math", start_up], shared=True))


def test_bystander(golden):
    golden.array(2)


def test_subnormal(golden):
    golden.array(float("2.2250738585072014e-308") / 4)


def test_digits(golden):
    golden.text(str(decimal.Decimal(1) / 3))
