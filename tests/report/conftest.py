import re
import shutil
import threading
from html import unescape
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect, sync_playwright

from bethink import Store
from bethink.report.server import Viewer

expect.set_options(timeout=30_000)


@pytest.fixture
def viewer():
    with Viewer(Store().journal) as viewer:
        threading.Thread(target=viewer.serve_forever, args=[0.01], daemon=True).start()
        yield viewer
        viewer.shutdown()


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(chromium):
    """No page may ask for anything but pages, or do what its own policy forbids."""
    page, faults = chromium.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda r: r.resource_type in ("document", "fetch") or faults.append(r.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def get(viewer):
    """A page's content, with no browser, and without the marks around evidence."""

    def get(path):
        with urlopen(viewer.url + path) as response:
            main = response.read().decode().rpartition("<main")[2].partition("</main>")[0]
        return unescape(re.sub(r"</?mark\b[^>]*>", "", main))

    return get
