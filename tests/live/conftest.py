import pytest

from tests.live.kubeconfigs import Desk
from tests.live.relay import Relay


@pytest.fixture
def relay(control_plane, tmp_path):
    with Relay(control_plane, tmp_path / "relay.kubeconfig") as running:
        yield running


@pytest.fixture
def desk(control_plane, tmp_path, monkeypatch):
    return Desk(control_plane, tmp_path, monkeypatch)
