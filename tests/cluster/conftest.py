import pytest

from tests.cluster.lab import Network, opened


@pytest.fixture
def hosts(tmp_path):
    """A network on which a test boots hosts. They share the test's folders."""
    with opened(Network, tmp_path / "hosts") as network:
        yield network
