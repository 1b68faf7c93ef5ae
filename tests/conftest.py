from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings and measurements, which lies beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder
