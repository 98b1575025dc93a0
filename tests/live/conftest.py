import pytest

from tests.live.relay import Relay


@pytest.fixture
def relay(control_plane, tmp_path):
    with Relay(control_plane, tmp_path / "relay.kubeconfig") as running:
        yield running
