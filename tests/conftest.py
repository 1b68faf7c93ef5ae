from contextlib import suppress
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings and measurements, which lies beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder


@pytest.fixture
def links(tmp_path_factory):
    """Skips where symbolic links cannot be made, as on Windows without the right to."""
    link = tmp_path_factory.mktemp("links") / "link"
    with suppress(OSError):
        link.symlink_to(__file__)
    if not link.is_symlink():
        pytest.skip("needs symbolic links")
