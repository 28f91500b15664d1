import pytest


@pytest.fixture
def output_of(target):
    def build_and_run(source, *arguments):
        return target.run([target.compile([source], flags=["-O2", "-lm"]), *arguments]).stdout

    return build_and_run


@pytest.fixture(autouse=True)
def only_on_its_target(request, target):
    other = "s390x" if request.module.__name__ == "test_s390x" else "ppc64le"
    if target.machine not in ("x86_64", other):
        pytest.skip(f"this case is for {other}")
