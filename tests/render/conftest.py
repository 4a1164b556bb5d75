import shutil

import pytest

from helpers import cli


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. Any console error, and any request but for the page itself, fails the test."""
    page, trouble, path = browser.new_page(), [], tmp_path / "report.html"
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url))

    def opened(*arguments, status=0):
        done = cli("report", *arguments, "-o", path)
        assert done.exit_code == status, done.stderr
        page.goto("about:blank")
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert trouble == []
