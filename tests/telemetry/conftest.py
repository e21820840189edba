import os

import pytest


@pytest.fixture(scope="package", autouse=True)
def _without_the_developers_exporter():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            patch.delenv(name)
        yield
