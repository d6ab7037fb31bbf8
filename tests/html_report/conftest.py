import shutil

import pytest

OFFLINE_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=executable, args=OFFLINE_FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a file with the network off. The page may fetch nothing else, and log no error."""
    pages, problems = [], []

    def open_page(path, width=1200, **options):
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        page.on("request", lambda it: it.url == path.as_uri() or problems.append(it.url))
        page.on("console", lambda it: problems.append(it.text))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []
