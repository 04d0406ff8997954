"""Fixtures that open a report in Chromium, and fail on any request, error or dialog."""

import pytest

from triage import analyze
from triage.report import render


@pytest.fixture(scope="module")
def browser():
    from scripts.browser import chromium  # other tests need not load Playwright

    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    opened, problems = [], []

    def show(source, **options):
        diagnosis = analyze(source) if isinstance(source, str) else source
        (path := tmp_path / "report.html").write_text(render(diagnosis, "html"))
        opened.append(page := browser.new_page(**options))
        page.on("request", lambda r: r.url.startswith(path.as_uri()) or problems.append(r.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.goto(path.as_uri())
        return page

    yield show
    for page in opened:
        page.close()
    assert not problems, problems


CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")
