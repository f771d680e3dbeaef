import re
from io import BytesIO

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser import choose, click, download, held, loaded, option, region, shown
from tests.clinician import Clinician, first_image
from tests.paper import printed
from tests.pictures import encode, photograph, picture

pytestmark = pytest.mark.server

MARKUP = '=1+<img src=x onerror="alert(1)">/{{7*7}}#王'
NOTE = "</textarea><script>alert(1)</script> =SUM(A1) Отёк 黄斑"


@pytest.fixture
def patient(server, site):
    """Photographs both eyes, and gives the right one's image. Any traits are of that eye."""
    seeds = iter(range(100, 1000))

    def send(patient_id, day="", **traits):
        fields = {"patient_id": patient_id, "site": site, "captured_at": day}
        right = server.screen(photograph(next(seeds), **traits), laterality="R", **fields)
        server.screen(photograph(next(seeds)), laterality="L", **fields)
        return first_image(right)

    return send


def heading(page):
    return page.get_by_role("heading", level=1)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_three_presses_a_patient_through_the_list_as_filtered(server, site, person, patient):
    patient("A", glaucoma=0.9), patient("B"), patient("C", grade="mild"), patient("D")
    page = person("/worklist?recommendation=review", "clinician")
    expect(page.get_by_text("4 patients")).to_be_visible()
    with page.expect_response(lambda answer: "rendition" in answer.url):
        click(page, "link", "C")
    shown(page, 2)
    expect(page.locator("#remaining")).to_have_text("3 more after this patient")
    colleague = Clinician(server, site, "colleague")
    colleague.review("B-L", "no_referral"), colleague.review("B-R", "no_referral")
    page.wait_for_function(
        "() => performance.getEntriesByType('resource')"
        ".filter((each) => each.name.includes('rendition')).length === 4"
    )
    with held(page, "**/rendition*"):
        press(page, "n", "n", "Enter")
        expect(heading(page)).to_have_text("A")
        shown(page, 2)
    press(page, "r", "n", "Enter")
    expect(heading(page)).to_have_text("D")
    expect(page.locator("#remaining")).to_have_text("The last patient in this list")
    shown(page, 2)
    press(page, "g", "g", "g", "g", "f", "Tab", "p", "u", "r", "t", "Enter")
    expect(heading(page)).to_have_text("Worklist")
    assert page.url.endswith("recommendation=review")
    review = server.report("D-R", site)["review"]
    assert (review["grades"], review["urgency"]) == ({"diabetic_retinopathy": "severe"}, "urgent")
    assert server.report("C-L", site)["recommendation"] == "no_referral"


def test_search_keeps_the_filter_and_back_finds_the_same_place(person, patient):
    for number in range(8):
        patient(f"McDonald{number}", glaucoma=0.9)
    patient("McDonald9")
    phone = {"width": 375, "height": 700}
    page = person("/worklist?show=open&recommendation=refer", "clinician", viewport=phone)
    page.get_by_role("searchbox").fill("mcdonald")
    with page.expect_navigation():
        press(page, "Enter")
    expect(page.get_by_text("8 patients")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == phone["width"]
    click(page, "link", "McDonald6")
    page.locator(".viewer").first.scroll_into_view_if_needed()
    shown(page, 1)
    press(page, "r", "n")
    shown(page, 2)
    click(page, "button", "Save")
    expect(page.get_by_text("Saved the review of McDonald6")).to_be_visible()
    click(page, "link", "Back to the worklist")
    expect(page.get_by_text("7 patients")).to_be_visible()
    expect(page.get_by_role("link", name="McDonald7")).to_be_focused()
    expect(page.get_by_role("link", name="McDonald7")).to_be_in_viewport()


def test_a_draft_outlives_a_colleague_whose_note_stays_theirs(server, site, person, patient):
    patient("P", glaucoma=0.9)
    ann, bob = (person("/eyes/P-L", "clinician", name) for name in ("Ann", "Bob"))
    for page in (ann, bob):
        shown(page, 2)
    press(ann, "r", "n")
    region(ann, "Left eye").get_by_label("Note").fill("Ann's")
    press(bob, "t", "t")
    choose(region(bob, "Right eye"), "Glaucoma", "Absent")
    region(bob, "Right eye").get_by_label("Note").fill("Bob's")
    click(bob, "button", "Save")
    expect(bob.get_by_text("Saved the review")).to_be_visible()
    click(ann, "button", "Save")
    right = region(ann, "Right eye")
    expect(right.get_by_role("status")).to_contain_text(re.compile("Bob, .* review 1: Retake"))
    expect(region(right, "Recommendation")).to_contain_text("Bob's")
    expect(option(right, "Glaucoma", "Present")).to_be_checked()
    shown(ann, 2)
    click(ann, "button", "Save")
    expect(ann.get_by_text("Saved the review")).to_be_visible()
    notes = [server.report(eye, site)["review"]["note"] for eye in ("P-R", "P-L")]
    assert notes == ["", "Ann's"]


def test_a_draft_outlives_images_that_come_and_go_and_the_session(server, site, person, patient):
    patient("P", "2025-01-02")
    old = patient("P")
    page = person("/eyes/P-R", "clinician")
    right = region(page, "Right eye")
    shown(page, 2)
    press(page, "r", "n")
    right.get_by_label("Note").fill("Half written")
    # Else Back scrolls to the note, even after the page has loaded, and the images stay unseen.
    page.evaluate("history.scrollRestoration = 'manual'")
    click(right, "link", "2 Jan 2025")
    expect(right.get_by_label("Note")).to_have_value("")
    page.go_back()
    shown(page, 2)
    server.screen(photograph(glaucoma=0.9), eye_id="P-R", site=site)
    Clinician(server, site, "colleague").post(f"{old}/move", {"eye_id": "other"})
    page.context.clear_cookies()
    click(page, "button", "Save")
    page.get_by_label("Your key").fill(server.key("clinician", site))
    click(page, "button", "Sign in")
    changes = "Image 2 has arrived. Image 1 was moved or withdrawn."
    expect(right.get_by_role("status")).to_contain_text(changes)
    expect(right.get_by_label("Note")).to_have_value("Half written")
    expect(option(right, "Final recommendation", "Refer")).to_be_checked()
    expect(option(right, "Glaucoma", "Present")).to_be_checked()

    page.context.clear_cookies()
    shown(page, 2)
    click(page, "button", "Save")
    page.get_by_label("Your key").fill(server.key("clinician", site, "someone else"))
    click(page, "button", "Sign in")
    expect(heading(page)).to_have_text("Worklist")
    page.goto("/eyes/P-R")
    expect(right.get_by_label("Note")).to_have_value("")
    assert server.report("P-R", site)["review"] is None


def test_no_referral_beside_a_disease_is_asked_about_and_text_stays_text(server, site, person):
    server.screen(photograph(glaucoma=0.9), patient_id=MARKUP, laterality="L", site=site)
    page = person("/", "clinician", "<i>Dr")
    click(page, "link", MARKUP)
    shown(page, 1)
    press(page, "n", "Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Glaucoma present")
    press(page, "Enter")
    page.get_by_label("Why the other eye has no image").fill("Prosthesis")
    page.get_by_label("Note").fill(NOTE)
    click(page, "button", "Save")
    click(page, "button", "Sign as absent")
    for words in ("Final. Reviewed by <i>Dr", NOTE, "own result: Refer"):
        expect(region(page, "Recommendation")).to_contain_text(words)
    assert "Prosthesis" in printed(download(page, "Patient's letter"))
    text = printed(download(page, "PDF"))
    assert "No referral for this eye Final." in text
    assert "Glaucoma Absent Present" in text and NOTE in text
    assert MARKUP.replace(" ", "") in text.replace(" ", "")
    page.goto("/worklist?search=%3D1")
    assert "\n\"'=1+<img" in download(page, "Export CSV").decode()


def test_a_mild_consensus_with_one_severe_image_is_asked_about(server, site, person):
    grades = ("severe", "none", "mild", "mild")
    server.screen(*(photograph(n, grade=g) for n, g in enumerate(grades)), eye_id="e", site=site)
    assert server.report("e", site)["consensus"]["diabetic_retinopathy"]["grade"] == "mild"
    page = person("/eyes/e", "clinician", viewport={"width": 1440, "height": 1400})
    shown(page, 4)
    press(page, "n", "Enter")
    expect(page.get_by_role("dialog")).to_contain_text("retinopathy")


def test_an_image_that_was_not_shown_is_not_signed_as_good(server, site, person, patient):
    image = patient("P")
    page = person("/", "clinician")
    page.route(f"**{image}/rendition*", lambda route: route.abort())
    click(page, "link", "P")
    shown(page, 1)
    expect(page.locator("[data-state=broken]")).to_be_visible()
    press(page, "n", "n", "Enter")
    expect(page.locator("#sign .error")).to_contain_text("Right eye, image 1 did not load")
    assert server.report("P-L", site)["review"] is None


def test_a_blind_grades_finding_is_shown_and_filled_in(server, site, person):
    server.screen(photograph(), eye_id="e", site=site)
    grader = Clinician(server, site, "Gita")
    grader.grade(grader.next_case(), macular_edema="present")
    page = person("/eyes/e", "clinician")
    expect(region(page, "Recommendation")).to_contain_text("present, in Gita's blind grade")
    expect(page.locator("[name='finding:macular_edema'][value=present]")).to_be_checked()


def test_a_move_shows_its_destination_before_and_names_it_after(server, site, person, patient):
    patient("P17", glaucoma=0.9), patient("P18")
    page = person("/eyes/P17-L", "clinician")
    dialog = page.get_by_role("dialog")
    click(region(page, "Right eye"), "button", "Wrong eye?")
    choose(dialog, "Side", "Right (OD)")
    for typed, words in (("P81", "No such patient is on record"), ("P18", "Last photographed")):
        dialog.get_by_label("Correct patient id").fill(typed)
        click(dialog, "button", "Check where it goes")
        expect(dialog.get_by_role("status")).to_contain_text(words)
    assert Clinician(server, site).worklist(search="P81") == []
    click(dialog, "button", "Move to P18-R")
    click(page.locator("#news"), "link", "P18-R")
    expect(heading(page)).to_have_text("P18")
    click(region(page, "Left eye"), "button", "Wrong eye?")
    click(dialog, "button", "Withdraw")
    click(page, "button", "Bring back or move")
    click(dialog, "button", "Check where it goes")
    click(dialog, "button", "Move to P18-L")
    expect(page.get_by_text("was brought back")).to_be_visible()


def test_zoom_heatmaps_channels_and_the_last_visit(server, site, person):
    server.screen(photograph(), eye_id="e", site=site, captured_at="2025-01-02")
    server.screen(encode(picture(size=(2400, 1800), glaucoma=0.9), "TIFF"), eye_id="e", site=site)
    page = person("/eyes/e", "clinician")
    viewer = page.locator(".viewer").first
    shown(page, 1)

    def colour():
        return (
            Image.open(BytesIO(viewer.screenshot())).convert("RGB").resize((9, 9)).getpixel((4, 4))
        )

    red, green, _ = colour()
    for channel, level in (("Green", green), ("Red", red)):
        choose(page, "Channel", channel)
        assert colour() == pytest.approx((level,) * 3, abs=4)
    page.get_by_label("Brightness").fill("50")
    assert colour() == pytest.approx((red / 2,) * 3, abs=4)

    expect(viewer.locator("img")).to_have_count(1)
    viewer.get_by_role("button", name="Full resolution").press("Enter")
    full = viewer.locator("img").nth(1)
    expect(full).to_have_js_property("naturalWidth", 2400)
    expect(full).to_have_css("width", "2400px")
    page.set_viewport_size({"width": 600, "height": 1180})
    expect(full).not_to_have_css("width", "2400px")
    assert full.bounding_box()["width"] > 2 * viewer.bounding_box()["width"], "The zoom was lost."
    choose(page, "Heatmap", "Glaucoma")
    loaded(viewer.locator(".heatmap"))
    assert viewer.locator(".heatmap").bounding_box() == full.bounding_box()
    press(page, "l")
    loaded(page.locator(".last-visit img"))
    click(page, "link", "Back to the worklist")
    expect(heading(page)).to_have_text("Worklist")
    page.go_back()
    expect(option(page, "Heatmap", "Glaucoma")).to_be_checked()
    loaded(viewer.locator(".heatmap"))
    choose(page, "Heatmap", "None")
    expect(page.locator(".heatmap")).to_have_count(0)
