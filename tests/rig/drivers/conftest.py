import pytest

from minimarket.rig.emulated.controller import EmulatedController
from minimarket.rig.emulated.mechanics import Mechanics


@pytest.fixture
def board(tmp_path):
    with EmulatedController(tmp_path / "grbl", Mechanics()) as controller:
        yield controller
