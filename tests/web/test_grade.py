import pytest
from playwright.sync_api import expect

from tests.browser import choose, click, held, option, shown
from tests.clinic import codes
from tests.pictures import photograph

pytestmark = pytest.mark.server


def grade(page, keys, images=1):
    shown(page, images)
    page.keyboard.type(keys)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def blind_grades(server, site):
    return server.get("/v1/eyes/e/chart", site=site).json()["blind_grades"]


def test_two_graders_at_once_keep_both_grades_and_see_no_result(server, site, person):
    server.screen(photograph(), photograph(1), eye_id="e", site=site)
    ann, bob = (person("/", "grader", name) for name in ("Ann", "Bob"))
    grade(ann, "n", 2)
    grade(bob, "ac2ap", 2)
    expect(bob.get_by_text("Nothing left for you to grade")).to_be_visible()
    expect(bob.get_by_text("Models agree")).to_have_count(0)
    assert bob.goto("/worklist").status == 403
    assert {"graders_disagree", "other_abnormality"} <= set(codes(server.report("e", site)))
    good = [sum(each["grade"]["gradable"].values()) for each in blind_grades(server, site)]
    assert good == [2, 1]


def test_an_image_that_is_slow_or_lost_is_not_graded_and_can_be_skipped(server, site, person):
    for seed in range(2):
        server.screen(photograph(seed), eye_id=f"e{seed}", site=site)
    page = person("/", "grader")
    first, error = page.locator("#grade").get_attribute("data-case"), page.locator("#grade .error")
    with held(page, "**/rendition*"):
        page.reload(wait_until="domcontentloaded")
        page.keyboard.type("n\n")
        expect(error).to_contain_text("still loading")
    page.route("**/rendition*", lambda route: route.abort(), times=1)
    page.reload()
    expect(page.locator("[data-state=broken]")).to_be_visible()
    page.keyboard.press("Enter")
    expect(error).to_contain_text("did not load")
    click(page, "button", "Skip")
    expect(page.locator("#grade")).not_to_have_attribute("data-case", first)
    expect(page.get_by_text("2 left")).to_be_visible()
    grade(page, "n")
    expect(page.locator("#grade")).to_have_attribute("data-case", first)


def test_arrows_change_no_answer_and_a_form_out_of_sight_is_not_saved(server, site, person):
    server.screen(photograph(), eye_id="e", site=site)
    page = person("/", "grader", viewport={"width": 820, "height": 600})
    page.locator(".viewer").scroll_into_view_if_needed()
    shown(page, 1)
    page.keyboard.type("n")
    choose(page, "Glaucoma", "Present")
    page.keyboard.press("ArrowLeft")
    option(page, "Glaucoma", "Present").press("ArrowLeft")
    expect(option(page, "Glaucoma", "Present")).to_be_checked()
    page.evaluate("scrollTo(0, 0)")
    page.keyboard.press("Enter")
    expect(option(page, "Glaucoma", "Present")).to_be_in_viewport()
    assert blind_grades(server, site) == []


def test_a_retake_is_graded_whenever_it_arrives(server, site, person):
    server.screen(photograph(), eye_id="e", site=site)
    page = person("/", "grader")
    server.screen(photograph(1), eye_id="e", site=site)
    grade(page, "n")
    expect(page.get_by_role("status")).to_contain_text("has arrived")
    grade(page, "", 2)
    expect(page.get_by_text("Nothing left for you to grade")).to_be_visible()
    server.screen(photograph(2), eye_id="e", site=site)
    page.reload()
    expect(page.locator(".viewer")).to_have_count(3)
