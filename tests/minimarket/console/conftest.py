from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from playwright.sync_api import expect

import minimarket
from minimarket.rig.sim import twins
from minimarket.rig.sim.faults import Faults
from tests.minimarket.console.helpers import PATIENCE, TINY_RIG, Client, chromium


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Start a console in an empty folder, whose dataset is `items`. `serve.restart(client)` keeps its port."""
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def start(settings=TINY_RIG, **options):
            if settings:
                Path("rig.yaml").write_text(yaml.safe_dump(settings))
            return Client(stack.enter_context(minimarket.open_console("items", **{"port": 0} | options)))

        def restart(client):
            stack.close()
            return start(None, port=client.console.port)

        start.close, start.restart = stack.close, restart
        yield start


@pytest.fixture
def room(monkeypatch):
    """The next capture meets `room.faults`, and its world becomes `room.world`."""
    room, build = SimpleNamespace(faults=[], world=None), twins.simulated_rig

    def with_faults(world, source):
        room.world, faults, room.faults = world, Faults(room.faults), []
        return build(world, faults=faults, source=source)

    monkeypatch.setattr(twins, "simulated_rig", with_faults)
    return room


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    context, errors = browser.new_context(viewport={"width": 1200, "height": 760}), []
    context.set_default_timeout(1000 * PATIENCE)
    context.on("weberror", lambda error: errors.append(error.error))
    context.clock.install()
    context.add_init_script("AbortSignal.timeout = () => undefined")  # A busy computer is not a dead console.
    yield context.new_page()
    context.close()
    assert not errors
