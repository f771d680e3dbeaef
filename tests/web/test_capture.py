import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from app.records.tables import ResultRow
from app.screening.assessment import Anatomy, Side
from tests.browser import click, held, loaded, pick, region
from tests.clinician import Clinician
from tests.pictures import photograph

pytestmark = pytest.mark.server

_DROPPED = """([name, bytes]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([new Uint8Array(bytes)], name));
    return transfer;
}"""


@pytest.fixture
def page(person):
    page = person("/", "station")
    page.get_by_label("Patient id", exact=True).fill("P1")
    return page


def turn_to(page, patient):
    click(page, "button", "Next patient")
    page.keyboard.type(patient)


def drop(page, target, name, content):
    files = page.evaluate_handle(_DROPPED, [name, list(content)])
    page.dispatch_event(target, "drop", {"dataTransfer": files})


def test_dropped_files_are_all_sent_and_the_screen_survives_a_reload(page):
    with held(page, "**/v1/screen"):
        drop(page, "[data-side=right]", "a.jpg", photograph())
        drop(page, "[data-side=right]", "<b>dark.jpg", photograph(1, poor=True))
        drop(page, "h1", "beside.jpg", photograph(2))
        expect(page.locator("#summary")).to_have_text("3 sending")
    click(page, "button", "Send as the left eye")
    expect(pick(page, "left", "notes.txt", b"words")).to_contain_text("not an image")
    page.reload()
    expect(page.locator("#summary")).to_have_text("2 good, 1 to retake, 1 not accepted")
    poor = page.locator(".shot", has_text="<b>dark.jpg")
    expect(poor).to_contain_text(re.compile("Retake.*eye wide open"))
    loaded(poor.locator("img"))


def test_a_verdict_stays_with_its_patient_on_a_slow_network(server, site, page):
    with held(page, "**/v1/screen"):
        pick(page, "right", "first.jpg", photograph())
        turn_to(page, "P2")
        second = pick(page, "right", "second.jpg", photograph(1, poor=True))
    expect(second).to_contain_text("Retake")
    expect(page.locator(".shot")).to_have_count(1)
    region(page, "Sent today").get_by_role("button", name="P1 1 good; no left eye").click()
    expect(page.locator(".shot")).to_contain_text("first.jpg")
    assert server.report("P2-R", site)["images"][0]["file"] == "second.jpg"


def test_a_wrong_side_or_id_is_put_right_in_one_press(server, site, page):
    expect(pick(page, "right", "a.jpg", photograph())).to_contain_text("Good")
    click(page, "button", "Move to the left eye")
    expect(region(page, "Left eye (OS)")).to_contain_text("1 good")
    turn_to(page, "P7")
    expect(pick(page, "left", "a.jpg", photograph())).to_contain_text("sent this picture for P1-L")
    click(page, "button", "Move it here")
    expect(page.locator("#summary")).to_have_text("1 good")
    Clinician(server, site).review("P7-L", "no_referral")
    click(page, "button", "Move to the right eye")
    expect(page.locator("#capture .error")).to_contain_text("A clinician has reviewed")


def test_a_day_belongs_to_one_patient_and_can_be_corrected(server, site, page):
    page.get_by_label("Photographer").fill("Pia")
    page.get_by_label("Day, if not today").fill("2025-03-04")
    expect(page.locator("#day")).to_contain_text("4 Mar 2025")
    expect(pick(page, "left", "a.jpg", photograph())).to_contain_text("taken on 4 Mar 2025")
    click(page, "button", "Wrong patient or day?")
    page.get_by_label("Taken on").fill("2025-04-03")
    click(page, "button", "Move")
    expect(page.locator(".shot")).to_contain_text("taken on 3 Apr 2025")
    page.get_by_label("Patient id", exact=True).fill("P2")
    expect(pick(page, "left", "b.jpg", photograph(1))).to_contain_text("Good")
    today = page.locator("#capture").get_attribute("data-today")
    assert server.report("P2-L", site)["visit"]["date"] == today
    assert "Pia" in server.get("/v1/figures", site=site, by="photographer").text


def test_the_image_of_the_other_side_is_the_one_marked(server, site, page):
    images = server.screen(*map(photograph, range(3)), patient_id="P1", laterality="R", site=site)
    # The tiny bundle tells no side.
    with server.database.writing() as session:
        odd = select(ResultRow).filter_by(image_id=images["images"][1]["image_id"])
        result = session.scalars(odd).one()
        result.assessment = replace(result.assessment, anatomy=Anatomy(Side.LEFT))
    page.reload()
    expect(page.locator("#summary")).to_have_text("2 good, 1 to check")
    expect(page.locator(".shot", has_text="looks like a left eye")).to_contain_text("1.jpg")


def test_an_upload_outlives_a_broken_network_and_an_ended_session(server, site, page):
    page.route("**/v1/screen", lambda route: route.abort(), times=1)
    shot = pick(page, "left", "a.jpg", photograph())
    expect(shot).to_contain_text("Not sent")
    page.context.clear_cookies()
    click(page, "button", "Send again")
    page.get_by_label("Your key").fill(server.key("station", site))
    click(page, "button", "Sign in")
    expect(shot).to_contain_text("Good")
    turn_to(page, "p1")
    expect(pick(page, "left", "b.jpg", photograph(1))).to_contain_text("The patient id 'p1'")


def test_the_sample_leads_to_its_report(person):
    page = person("/capture", "admin")
    click(page, "button", "Try the sample")
    loaded(page.locator(".shot img"))
    click(page, "link", "Open the report")
    expect(page.get_by_role("heading", name="Your review")).to_be_visible()
