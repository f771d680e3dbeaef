import os
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest

from app.settings import Settings
from tests.bundles import evidence, tiny_bundle
from tests.clinic import in_process

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    # A developer's own settings could point the tests at a real database.
    for name in Settings.model_fields:
        os.environ.pop(f"RETINA_{name.upper()}", None)


@pytest.fixture(scope="session")
def test_data():
    """The folder of real images."""
    if folder := os.environ.get("RETINA_TEST_DATA"):
        return Path(folder)
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    stop("RETINA_TEST_DATA names no folder of real images")


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """A tiny bundle's folder. It is validated at the site `validated`, and nowhere else."""
    folder = tmp_path_factory.mktemp("bundle") / "models"
    return tiny_bundle(folder, validations=[evidence("validated")])


@pytest.fixture
def make_settings(tmp_path, bundle):
    """This test's data folder and the tiny bundle. `models=None` is the shipped bundle."""
    usual = {"data_dir": tmp_path / "data", "models": bundle, "time_zone": "UTC", "threads": 2}
    return lambda **changes: Settings(**usual | changes)


@pytest.fixture
def open_clinic(make_settings):
    """Starts a service on this test's data folder, with any settings changed."""
    with ExitStack() as running:
        yield lambda **changes: running.enter_context(in_process(make_settings(**changes)))


@pytest.fixture
def clinic(open_clinic):
    return open_clinic()
