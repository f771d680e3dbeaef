from contextlib import ExitStack
from itertools import count

import pytest
from playwright.sync_api import expect

from app.settings import Settings
from tests.browser import chromium, sign_in
from tests.clinic import as_server

expect.set_options(timeout=30_000)
_SITES = (f"site {number}" for number in count())


@pytest.fixture(scope="module")
def server(tmp_path_factory, graded_bundle):
    folder = tmp_path_factory.mktemp("pages") / "data"
    zones = {"tokyo": "Asia/Tokyo"}
    settings = Settings(data_dir=folder, models=graded_bundle, threads=1, site_time_zones=zones)
    with as_server(settings) as clinic:
        yield clinic


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def site():
    return next(_SITES)


@pytest.fixture
def person(server, browser, site):
    """Opens a page for someone, in a browser of their own.

    It fails the test on a script's error, a dialog, a broken policy or a request elsewhere.
    """
    faults = []

    def open_page(path, role, name=None, *, site=site, home=None, **options):
        home = home or str(server.client.base_url)
        options = {"viewport": {"width": 1440, "height": 900}} | options
        page = contexts.enter_context(browser.new_context(base_url=home, **options)).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(home) or faults.append(sent.url))
        page.goto(path)
        sign_in(page, server.key(role, site, name))
        return page

    with ExitStack() as contexts:
        yield open_page
    assert faults == []
