"""The chat page, in Chromium, at the width of a phone."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount

import bethink
from bethink.core.messages import Image
from bethink.testing import ScriptedModel
from served import TOKEN, wait_until

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
DOT = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 390, "height": 760}), []
    page.on("pageerror", errors.append)
    page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    yield page
    page.close()
    assert errors == []


def sign_in(page, served):
    page.goto(served.url)
    page.get_by_label("Access token").fill(TOKEN)
    page.keyboard.press("Enter")


def say(page, text):
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    expect(page.get_by_label("Message")).to_be_focused()
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_cards_work_by_keyboard_and_survive_a_reload(page, served, desk):
    sign_in(page, served)
    say(page, "refund lamp")
    expect(page.get_by_role("form", name="Decision")).to_be_focused()
    page.reload()
    expect(page.get_by_role("form", name="Decision")).to_be_focused()
    assert "\nFrom the user: item" in page.get_by_role("form", name="Decision").inner_text()
    press(page, "Enter", "Tab", "Enter", "Tab", "Tab", "Enter")  # only the last does anything
    page.get_by_label("Arguments").fill('{"item": "rug"}')
    press(page, "Tab", "Tab", "Enter")
    expect(page.locator(".reply").last).to_contain_text("Refunded rug.")

    say(page, "refund desk")
    page.get_by_role("button", name="Deny").click()
    expect(page.locator(".reply")).to_have_count(2)
    say(page, "ask_user **colour**")
    expect(page.get_by_label("Your answer")).to_be_focused()
    expect(page.locator(".decision strong")).to_have_text("colour")
    page.keyboard.insert_text("crimson")
    press(page, "Enter")
    expect(page.locator(".reply").last).to_contain_text("crimson")
    assert desk.effects == ["refund rug"]


def test_an_answer_is_markdown_and_nothing_in_it_runs(page, serve):
    mounted = serve(
        token=False,
        user=lambda request: "kim",
        wrap=lambda app: Starlette(routes=[Mount("/desk", app)]),
    )
    page.goto(f"{mounted.url}/desk")
    file = {"name": "<i>.txt", "mimeType": "text/plain", "buffer": b"Height: 40 cm"}
    page.get_by_label("Files").set_input_files(file)
    expect(page.get_by_role("button", name="Remove <i>.txt")).to_be_visible()
    page.reload()
    say(page, f"**Bold** <img src=x onerror=alert(1)> {'w' * 300}")
    expect(page.locator(".reply strong")).to_have_text("Bold")
    expect(page.locator(".reply")).to_contain_text("Height: 40 cm")
    assert page.locator("img, i").count() == 0
    assert page.evaluate("() => document.getElementById('scroller').scrollWidth") <= 390


def test_stop_and_a_restart_lose_nothing(page, serve, desk):
    old = serve()
    sign_in(page, old)
    say(page, "slow lamp")
    expect(page.locator("summary")).to_have_text("1 step")
    with page.expect_request("**/stop"):
        press(page, "Escape")
    wait_until(lambda: old.app._tasks.get(bethink.Store().runs()[0].id).task.cancelling())
    desk.gate.set()
    expect(page.get_by_text("Stopped.")).to_be_visible()

    desk.gate.clear()
    say(page, "slow rug")
    expect(page.locator("summary")).to_have_count(2)
    drained = old.drain(0)
    wait_until(lambda: old.http.get("/health").status_code == 503)
    desk.gate.set()
    drained.result(30)
    old.stop(wait=True)
    serve(port=old.port)
    expect(page.locator(".reply")).to_have_text("Shipped rug.")
    assert desk.effects == ["lamp", "rug"]

    page.get_by_role("button", name="New chat").click()
    expect(page.locator(".turn")).to_have_count(0)
    page.get_by_role("button", name="Chats").click()
    page.get_by_role("link", name="slow lamp").click()
    expect(page.locator(".turn")).to_have_count(2)


def test_earlier_turns_load_once_and_keep_the_place(page, served):
    last = None
    for n in range(60):
        last = served.http.post("/api/runs", json={"task": f"{n}", "after": last}).json()["id"]
    sign_in(page, served)
    page.get_by_role("button", name="Chats").click()
    page.get_by_role("link").click()
    page.get_by_role("button", name="Show earlier messages").focus()
    oldest = page.get_by_text("10", exact=True)
    before = oldest.bounding_box()
    page.evaluate("() => [1, 2].map(() => document.activeElement.click())")
    expect(page.locator(".turn").nth(10)).to_be_focused()
    page.wait_for_load_state("networkidle")
    assert page.locator(".turn").count() == 60
    assert oldest.bounding_box() == pytest.approx(before, abs=1)


def test_an_image_from_a_tool_is_shown(page, serve):
    def plot():
        return bethink.Observation("A dot.", images=(Image("image/gif", DOT),))

    sign_in(page, serve(bethink.Agent(ScriptedModel([bethink.Call("plot", {}), "Here."]), [plot])))
    say(page, "Plot it")
    expect(page.locator(".reply")).to_have_text("Here.")
    expect(page.get_by_role("img")).to_have_js_property("naturalWidth", 1)
