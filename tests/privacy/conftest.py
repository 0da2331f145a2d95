import pytest
from helpers import write_npz


@pytest.fixture(autouse=True)
def small_data(lab):
    write_npz(lab.folder / "d.npz", count=150, shape=(3, 3))
