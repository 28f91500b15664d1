from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real dumps and reported faults, which is not part of the repository."""
    if not (SHARED / "corpus").is_dir():
        pytest.skip("needs the corpus of real dumps in ../shared")
    return SHARED
