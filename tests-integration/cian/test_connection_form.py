import json
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from quickstart.cian_sandbox import CianSandbox
from quickstart.cluster import Cluster

pytestmark = pytest.mark.full

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def test_fill_in_the_form_and_press_test(require_program, tmp_path):
    chromium = require_program("chromium")
    cluster = Cluster(tmp_path, services=["api"], env={"AIRFLOW__CORE__TEST_CONNECTION": "Enabled"})
    with CianSandbox() as cian, cluster, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        try:
            page.goto(f"{cluster.url}/connections")
            page.locator("input[name=username]").fill(cluster.username)
            page.locator("input[name=password]").fill(cluster.password)
            page.locator("button[type=submit]").click()
            page.wait_for_url(lambda url: "/auth/" not in url)
            page.goto(f"{cluster.url}/connections")
            page.get_by_role("button", name="Add Connection").first.click()
            page.locator("input[name=connection_id]").fill("cian_default")
            page.get_by_role("dialog").get_by_role("combobox").fill("Cian")
            page.get_by_role("option", name="Cian").click()
            page.get_by_label("API address").fill(cian.url)
            page.get_by_label("Cabinet label").fill("main")
            page.get_by_label("API token").fill(f"Bearer {cian.tokens['111']}")
            expect(page.locator("input[name=port]")).to_be_hidden()
            page.screenshot(path=tmp_path / "form.png")
            page.get_by_role("button", name="Save").click()

            def press_test():
                with page.expect_response(re.compile("connections/test")) as answer:
                    page.get_by_role("row").get_by_role("button", name=re.compile("test", re.I)).click()
                return answer.value.json()

            assert press_test() == {"status": True, "message": "Connection successful"}
            assert cian.count(cabinet="111", status=200) == 1
            cian.tokens["111"] = "rotated"
            refused = press_test()
            assert not refused["status"]
            assert "cabinet 'main'" in json.dumps(refused)
        finally:
            page.screenshot(path=tmp_path / "last.png")
