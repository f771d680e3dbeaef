import os
import pty
import re
import subprocess
from itertools import takewhile
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from app.records.tables import now
from tests.browser import click, pick, region, shown, sign_in
from tests.clinic import COMMAND, environment, free_port
from tests.clinician import Clinician
from tests.firefox import ENTER, firefox
from tests.pictures import photograph
from tests.programs import program
from tests.servers import running, wait_for

pytestmark = pytest.mark.server

CADDYFILE = Path(__file__).parents[2] / "deploy/Caddyfile"


def test_a_terminal_gets_a_link_that_signs_in_and_a_log_gets_none(server, browser, make_settings):
    assert "/sign-in#" not in server.log.read_text()
    screen, terminal = pty.openpty()
    command = [COMMAND, "serve", "--port", str(free_port())]
    with (
        subprocess.Popen(command, env=environment(make_settings()), stderr=terminal) as process,
        os.fdopen(screen) as lines,
        browser.new_context() as context,
    ):
        os.close(terminal)
        try:
            said = "".join(takewhile(lambda line: "Uvicorn running" not in line, lines))
            page = context.new_page()
            page.goto(re.search(r"http://127.0.0.1:\d+/sign-in#\S+", said)[0])
            expect(page.get_by_role("heading", level=1)).to_have_text("Worklist")
        finally:
            process.kill()


def test_a_wrong_address_key_or_download_has_a_way_on(server, site, person):
    page = person("/", "clinician")
    for address in ("/nowhere", "/worklist?typo=1", "/v1/eyes/nobody/report.pdf"):
        page.goto(address)
        expect(page.get_by_role("link", name="Back to the start")).to_be_visible()
    page.context.clear_cookies()
    page.goto("/v1/labels.zip")
    page.get_by_label("Your key").fill("rs_wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("This key is unknown or revoked.")
    program_asking = server.headers("clinician", site) | {"Accept": "text/html, */*"}
    assert server.client.get("/nowhere", headers=program_asking).json()["code"] == "not_found"


def test_times_are_on_the_sites_clock(server, person):
    server.screen(photograph(), eye_id="e", site="tokyo")
    before = now()
    Clinician(server, "tokyo").review("e", "refer")
    times = {f"{at.astimezone(ZoneInfo('Asia/Tokyo')):%H:%M} JST" for at in (before, now())}
    page = person("/eyes/e", "clinician", site="tokyo")
    for part in (region(page, "Recommendation"), page.locator(".history")):
        expect(part).to_contain_text(re.compile("|".join(times)))


def test_the_main_path_behind_the_tls_proxy(server, site, person, tmp_path):
    port, log = free_port(), tmp_path / "caddy.log"
    command = [program("caddy", "caddy"), "run", f"--config={CADDYFILE}", "--adapter=caddyfile"]
    variables = dict.fromkeys(("HOME", "XDG_DATA_HOME"), str(tmp_path)) | {
        **{"TLS_NAME": f"127.0.0.1:{port}", "TLS_CERTIFICATE": "internal"},
        **{"TLS_BIND": "127.0.0.1", "UPSTREAM": f"127.0.0.1:{server.client.base_url.port}"},
    }
    with running(command, log, env=variables) as caddy:
        wait_for(caddy, log, lambda: "certificate obtained" in log.read_text())
        page = person("/", "station", home=f"https://127.0.0.1:{port}", ignore_https_errors=True)
        page.get_by_label("Patient id", exact=True).fill("P")
        for seed, side in enumerate(("right", "left")):
            expect(pick(page, side, "eye.jpg", photograph(seed))).to_contain_text("Good")
        click(page, "button", "Sign out")
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
        sign_in(page, server.key("clinician", site))
        click(page, "link", "P")
        shown(page, 2)
        page.keyboard.type("nn\n")
        expect(page.get_by_text("No visit needs a person")).to_be_visible()
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]


def test_the_main_path_in_firefox(server, site, tmp_path):
    def sign_in_as(role):
        tab.click("#sign-in [name=key]")
        tab.type(server.key(role, site) + ENTER)

    with firefox(tmp_path / "profile") as tab:
        tab.goto(str(server.client.base_url))
        sign_in_as("station")
        tab.click("#capture [name=patient_id]")
        tab.type("P")
        for side, glaucoma in (("right", 0.9), ("left", 0.1)):
            (file := tmp_path / f"{side}.jpg").write_bytes(photograph(glaucoma=glaucoma))
            tab.pick(f"[data-side={side}] [type=file]", file)
        tab.find("#summary", "2 good")
        tab.click("#sign-out button")

        sign_in_as("grader")
        for left in (2, 1):
            tab.find("main:has(.viewer[data-seen])", f"{left} left")
            tab.type("n" + ENTER)
        tab.find("h2", "Nothing left")
        tab.click("#sign-out button")

        sign_in_as("clinician")
        tab.click(".patients a")
        for side in ("Right", "Left"):
            tab.find(f"[aria-label='{side} eye'] .viewer[data-seen]")
        tab.type("vrn" + ENTER)
        tab.find("h2", "No visit needs a person")
    outcome = server.get("/v1/patients/P/report", site=site).json()
    assert (outcome["recommendation"], outcome["final"]) == ("refer", True)
