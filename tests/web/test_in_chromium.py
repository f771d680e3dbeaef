import os
import pty
import re
import subprocess
from itertools import count, takewhile

import pytest
from playwright.sync_api import expect

from app.records.keys import revoke_key
from app.settings import Settings
from tests.browser import chromium, sign_in
from tests.clinic import COMMAND, as_server, environment, free_port
from tests.clinician import Clinician
from tests.paper import printed
from tests.pictures import encode, photograph, picture

pytestmark = pytest.mark.server
expect.set_options(timeout=30_000)

MARKUP = '=1+<img src=x onerror="alert(1)">/{{7*7}}#王'
NOTE = "</textarea><script>alert(1)</script> =SUM(A1) Отёк 黄斑"
_SITES = (f"site {number}" for number in count())


@pytest.fixture(scope="module")
def server(tmp_path_factory, bundle):
    folder = tmp_path_factory.mktemp("pages") / "data"
    with as_server(Settings(data_dir=folder, models=bundle, threads=1)) as clinic:
        yield clinic


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def site():
    return next(_SITES)


@pytest.fixture
def page(server, browser):
    """It fails the test on a script's error, a dialog, a broken policy or a request elsewhere."""
    home, faults = str(server.client.base_url), []
    with browser.new_context(base_url=home) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(home) or faults.append(sent.url))
        yield page
    assert faults == []


def click(page, role, name):
    page.get_by_role(role, name=name, exact=True).click()


def choose(page, group, option):
    page.get_by_role("group", name=group, exact=True).get_by_label(option, exact=True).check()


def upload(page, name, content):
    file = {"name": name, "mimeType": "image/jpeg", "buffer": content}
    page.locator("[type=file]").set_input_files(file)
    click(page, "button", "Check images")
    return page.locator(".shot", has_text=name)


def download(page, name):
    with page.expect_download() as started:
        click(page, "link", name)
    return started.value.path().read_bytes()


def loaded(image):
    expect(image).not_to_have_js_property("naturalWidth", 0)


def test_from_the_camera_to_the_patients_file(server, site, page):
    page.goto("/")
    page.get_by_label("Your key").fill("rs_wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("This key is unknown or revoked.")
    sign_in(page, server.key("station", site))

    page.get_by_label("Patient id").fill(MARKUP)
    choose(page, "Side", "Left (OS)")
    poor = upload(page, "<b>dark.jpg", photograph(poor=True))
    expect(poor).to_contain_text(re.compile("Retake.*eye wide open"))
    loaded(poor.locator("img"))
    expect(upload(page, "notes.txt", b"words")).to_contain_text("not an image")
    expect(upload(page, "again.jpg", photograph(1, glaucoma=0.9))).to_contain_text("Good")
    expect(page.get_by_role("heading").nth(1)).to_have_text(f"{MARKUP}-L, left eye")
    click(page, "button", "Sign out")

    sign_in(page, server.key("clinician", site, "<i>Dr"))
    expect(page.get_by_role("row").nth(1)).to_contain_text(re.compile("Refer.*Glaucoma", re.S))
    click(page, "link", f"{MARKUP}-L")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{MARKUP}-L")
    choose(page, "Glaucoma", "Absent")
    choose(page, "Final recommendation", "No referral")
    page.get_by_label("Retinopathy grade").select_option("none")
    page.get_by_label("Why the other eye has no image").fill("Prosthesis")
    page.get_by_label("Note").fill(NOTE)
    click(page, "button", "Save review")
    verdict = page.get_by_role("region", name="Recommendation")
    for words in ("Final. Reviewed by <i>Dr", NOTE, "own result: Refer"):
        expect(verdict).to_contain_text(words)
    expect(page.get_by_label("Note")).to_have_value(NOTE)
    expect(page.get_by_label("Retinopathy grade")).to_have_value("none")
    assert "Prosthesis" in printed(download(page, "Patient's letter"))

    text = printed(download(page, "PDF"))
    assert "No referral for this eye Final." in text
    assert "Glaucoma Absent Present" in text and NOTE in text
    assert MARKUP.replace(" ", "") in text.replace(" ", "")
    click(page, "link", "Back to the worklist")
    expect(page.get_by_text("No visit needs a person")).to_be_visible()
    page.get_by_role("searchbox").fill("=1+<img")
    page.keyboard.press("Enter")
    expect(page.get_by_role("row")).to_have_count(2)
    assert "\n\"'=1+<img" in download(page, "Export CSV").decode()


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


def test_the_sample_and_a_dropped_file(server, site, page):
    page.goto("/capture")
    sign_in(page, server.key("admin", site))
    click(page, "button", "Try the sample")
    loaded(page.locator(".shot img"))
    click(page, "button", "Next patient")
    expect(page.locator(".shot")).to_have_count(0)
    dropped = page.evaluate_handle(
        """(bytes) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "dropped.jpg"));
            return transfer;
        }""",
        list(photograph()),
    )
    page.dispatch_event("main", "drop", {"dataTransfer": dropped})
    expect(page.get_by_text("dropped.jpg")).to_be_visible()
    page.get_by_label("Patient id").fill("P")
    choose(page, "Side", "Right (OD)")
    click(page, "button", "Check images")
    click(page, "link", "Open the report")
    expect(page.get_by_role("heading", level=1)).to_have_text("P-R")


def test_zoom_heatmaps_and_a_move_to_the_fellow_eye(server, site, page):
    large = encode(picture(size=(2400, 1800), glaucoma=0.9), "TIFF")
    server.screen(large, photograph(1), patient_id="P", laterality="L", site=site)
    page.goto("/eyes/P-L")
    sign_in(page, server.key("clinician", site))
    expect(page.get_by_text("Images disagree", exact=True)).to_be_visible()
    viewer = page.locator(".viewer").first
    loaded(viewer.locator("img"))
    expect(viewer.locator("img")).to_have_count(1)
    viewer.get_by_role("button", name="Full resolution").press("Enter")
    full = viewer.locator("img").nth(1)
    expect(full).to_have_js_property("naturalWidth", 2400)
    expect(full).to_have_css("width", "2400px")
    page.set_viewport_size({"width": 820, "height": 1180})
    expect(full).not_to_have_css("width", "2400px")
    assert full.bounding_box()["width"] > 4 * viewer.bounding_box()["width"], "The zoom was lost."
    choose(page, "Heatmap", "Glaucoma")
    loaded(viewer.locator(".heatmap"))
    assert viewer.locator(".heatmap").bounding_box() == full.bounding_box()
    assert full.bounding_box()["width"] < 1.01 * viewer.bounding_box()["width"]
    choose(page, "Heatmap", "None")
    expect(page.locator(".heatmap")).to_have_count(0)

    page.get_by_role("button", name="Wrong eye?").first.click()
    choose(page, "Side", "Right (OD)")
    click(page, "button", "Move")
    click(page, "link", "Fellow eye: P-R")
    expect(page.get_by_role("heading", name="Refer", exact=True)).to_be_visible()
    click(page, "button", "Wrong eye?")
    click(page, "button", "Withdraw")
    click(page, "button", "Bring back or move")
    click(page, "button", "Move")
    expect(page.get_by_text("was brought back")).to_be_visible()


def test_blind_grading_by_keyboard(server, site, page):
    for seed in range(2):
        server.screen(photograph(seed), photograph(seed + 2), eye_id=f"e{seed}", site=site)
    page.goto("/grading")
    sign_in(page, server.key("clinician", site))
    for keys in ("n", "ac2p"):
        loaded(page.locator(".viewer img").first)
        page.keyboard.type(keys)
        with page.expect_navigation():
            page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing left for you to grade")).to_be_visible()
    expect(page.get_by_role("row", name="Glaucoma")).to_contain_text("1 of 2")
    assert b"poor,absent,,present" in download(page, "Export labels and images")


def test_a_review_that_cannot_be_saved_says_why_and_keeps_the_note(server, site, page):
    server.screen(photograph(), eye_id="e", site=site)
    page.goto("/eyes/e")
    sign_in(page, server.key("clinician", site, "leaver"))
    choose(page, "Final recommendation", "No referral")
    page.get_by_label("Note").fill("Fine")
    Clinician(server, site).review("e", "refer")
    click(page, "button", "Save review")
    expect(page.locator("#review .error")).to_contain_text("a colleague")
    expect(page.get_by_label("Note")).to_have_value("Fine")
    with server.database.writing() as session:
        revoke_key(session, "leaver")
    page.reload()
    expect(page.get_by_label("Your key")).to_be_visible()
