import secrets

import pytest


@pytest.fixture
def name():
    """A conversation ID that no other test on the shared Temporal server has."""
    return secrets.token_hex(6)
