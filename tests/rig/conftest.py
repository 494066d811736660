from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def own_locks(tmp_path_factory, monkeypatch):
    """A rig's locks hold for the whole computer, where other tests may use the same made-up serials just now."""
    folder = tmp_path_factory.getbasetemp()
    monkeypatch.setattr("minimarket.rig.assembly.tempfile", SimpleNamespace(gettempdir=lambda: folder))
