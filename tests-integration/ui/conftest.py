import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def log_in(require_program, tmp_path):
    """Return a function that opens a browser and logs in to a cluster."""
    chromium = require_program("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1440, "height": 860})

        def to(cluster):
            page.goto(f"{cluster.url}/dagrun-proxy")
            page.get_by_role("link", name="Log in to Airflow").click()
            page.locator("input[name=username]").fill(cluster.username)
            page.locator("input[name=password]").fill(cluster.password)
            page.locator("[type=submit]").click()
            page.wait_for_url(lambda url: "/auth/" not in url)
            return page

        yield to
        page.screenshot(path=tmp_path / "last.png")
