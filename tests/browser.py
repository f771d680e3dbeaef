"""Debian's Chromium, able to reach nothing but loopback."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.programs import program

_OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextmanager
def chromium():
    path = program("chromium", "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_OFFLINE)
        try:
            yield browser
        finally:
            browser.close()


def sign_in(page, key):
    page.get_by_label("Your key").fill(key)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def click(within, role, name):
    within.get_by_role(role, name=name, exact=True).click()


def option(within, group, name):
    return within.get_by_role("group", name=group, exact=True).get_by_label(name, exact=True)


def choose(within, group, name):
    option(within, group, name).check()


def region(within, name):
    return within.get_by_role("region", name=name, exact=True)


def loaded(image):
    expect(image).not_to_have_js_property("naturalWidth", 0)


def shown(page, images):
    """Wait until that many images have been on the screen."""
    expect(page.locator(".viewer[data-seen]")).to_have_count(images)


def pick(page, side, name, content):
    """Choose a file on the capture page. Gives its verdict."""
    file = {"name": name, "mimeType": "image/jpeg", "buffer": content}
    page.locator(f"[data-side={side}] [type=file]").set_input_files(file)
    return page.locator(f"[data-side={side}] .shot", has_text=name)


def download(page, name, within=None):
    with page.expect_download() as started:
        click(within or page, "link", name)
    return started.value.path().read_bytes()


@contextmanager
def held(page, pattern):
    """A slow network: these requests get nowhere until the block ends."""
    waiting, slow = [], True
    page.route(pattern, lambda route: waiting.append(route) if slow else route.continue_())
    yield
    slow = False
    for route in waiting:
        route.continue_()
