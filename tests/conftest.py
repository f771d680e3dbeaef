import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest
from typer.testing import CliRunner

from app.cli import cli
from app.records.database import Database
from app.screening.validation import Tally
from app.settings import Settings
from tests.bundles import GRADED_RULES, evidence, tiny_bundle
from tests.clinic import environment, in_process

collect_ignore = ["install"]
"""They download packages, so they run only when named."""

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="Keep the records in PostgreSQL.")


def pytest_configure():
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    # On tiny networks, torch's threads do little but wait for each other.
    os.environ["OMP_NUM_THREADS"] = "1"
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


@pytest.fixture(scope="session")
def graded_bundle(tmp_path_factory):
    """As `bundle`, but it grades retinopathy and has `other_abnormality`."""
    folder = tmp_path_factory.mktemp("graded") / "models"
    found = dict.fromkeys(GRADED_RULES, Tally(48, 50))
    validation = evidence("validated", rules=GRADED_RULES, sensitivity=found)
    return tiny_bundle(folder, graded=True, validations=[validation])


@pytest.fixture(scope="session")
def postgres():
    from tests.servers import postgres_server

    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    from tests.servers import seaweed_server

    folder = tmp_path_factory.mktemp("seaweed")
    with seaweed_server(folder) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        # The server speaks plain HTTP, and Debian's rclone cannot start with this set.
        patch.delenv("AWS_CA_BUNDLE", raising=False)
        yield server


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """A data folder with an empty database. Migrating takes longer than most tests do."""
    folder = tmp_path_factory.mktemp("migrated") / "data"
    Database.open(Settings(data_dir=folder)).close()
    return folder


@pytest.fixture
def make_settings(request, tmp_path, bundle):
    """This test's data folder and the tiny bundle. `models=None` is the shipped bundle."""
    usual = {"data_dir": tmp_path / "data", "models": bundle, "time_zone": "UTC", "threads": 2}
    if request.config.getoption("postgres") and not request.node.get_closest_marker("sqlite"):
        postgres = request.getfixturevalue("postgres")
        usual["database_url"] = postgres.new_database()
        # Deleting hundreds of them at the end, once they have reached the disk, takes minutes.
        request.addfinalizer(lambda: postgres.drop(usual["database_url"]))
    return lambda **changes: Settings(**usual | changes)


@pytest.fixture
def open_clinic(make_settings, migrated):
    """Starts a service on this test's data folder, with any settings changed."""

    def start(**changes):
        settings = make_settings(**changes)
        if not settings.database_url and not settings.data_dir.exists():
            shutil.copytree(migrated, settings.data_dir)
        return running.enter_context(in_process(settings))

    with ExitStack() as running:
        yield start


@pytest.fixture
def clinic(open_clinic):
    return open_clinic()


@pytest.fixture
def run(make_settings, tmp_path, monkeypatch):
    """Runs `retina-screen` in this process, with this test's settings and any variables given."""
    monkeypatch.chdir(tmp_path)
    usual = environment(make_settings())
    return lambda *arguments, **env: CliRunner().invoke(cli, arguments, env=usual | env)
