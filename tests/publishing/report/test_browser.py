import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from quasr_hf import write_report
from tests.corpora import build, skipped, write_text
from tests.reviewing import build_scored

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def browser():
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE, chromium_sandbox=not is_root)


@pytest.fixture
def context(browser):
    """Every test also checks that the page raised no error and asked for nothing beyond itself."""
    faults = []
    with browser.new_context() as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda message: faults.append(message.text))
        context.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        context.on("request", lambda r: r.url.endswith("/report.html") or faults.append(r.url))
        yield context
    assert not faults


@pytest.fixture
def open_report(context, folder):
    def open_report():
        write_report(folder, folder.parent / "report.html")
        page = context.new_page()
        page.goto((folder.parent / "report.html").as_uri())
        return page

    return open_report


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def download(page, folder):
    with page.expect_download() as started:
        page.click("#save")
    started.value.save_as(path := folder / started.value.suggested_filename)
    assert path.name in page.inner_text("#command")
    return path


def transcripts(page):
    return [text.strip() for text in page.locator("#clips p.transcript").all_text_contents()]


def test_text_is_shown_as_typed(rows, open_report):
    page = open_report()
    assert transcripts(page) == [row["text"] for row in rows[1:4] + rows[4:] + rows[:1]]
    assert page.locator("#clips mark").all_text_contents() == ["m̃ol", "src=x", "بالعالم"]
    assert not page.locator("img, b").count()
    directions = page.locator("#clips p.transcript").evaluate_all("all => all.map(p => p.matches(':dir(rtl)'))")
    assert directions == [False, False, True, False, False, False]
    expect(page.locator(".place").first).to_contain_text("story.eaftx@A00:01.000 – 00:01.800")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_review_by_keyboard_outlasts_the_page_and_reaches_the_build(
    tmp_path, folder, source, scores, rows, open_report
):
    page = open_report()
    page.fill("#reviewer", "A B")
    press(page, "Tab", "Space")
    expect(page.locator("#clips .playing")).to_have_count(1)
    assert page.evaluate("new Promise(done => player.onended = () => done(player.duration))") > 0.7
    press(page, "r", "e", "Control+a")
    page.keyboard.type("drēd ure")
    press(page, "Enter", "d", "d", "ArrowUp", "u", "ArrowDown", "e", "End", "x")
    page.close()

    page = open_report()
    expect(page.locator("#progress")).to_have_text("6 clips, 3 decided")
    expect(page.locator("textarea:visible")).to_have_value("orex")
    save = download(page, tmp_path / "Downloads")
    assert save.name.startswith("review-corpus-A-B-")
    built = build(folder, review=save)
    assert [(row["text"], row["reviewed"]) for row in built] == [
        ("ipi nafsan", False),
        ("p̃ata m̃ol tesa", True),
        ("drēd ure", True),
        ("a pan", False),
        ("ore", False),
    ]
    assert skipped(folder)[-1]["detail"] == "by A B"

    # With nothing left in the browser, the next report still shows them, and they can be changed.
    page.evaluate("localStorage.clear()")
    page = open_report()
    page.select_option("#show", "Decided")
    assert transcripts(page) == ["p̃ata m̃ol tesa", "drēd ure", "مرحبا بالعالم"]
    page.locator("#clips .clip").nth(1).focus()
    press(page, "e", "End", "s", "Enter", "u")
    download(page, folder)
    assert [row["text"] for row in build(folder)][2:4] == ["drēd ures", "مرحبا بالعالم"]

    story = source / "story.eaf"
    write_text(story, story.read_text(encoding="utf-8").replace("p̃ata", "pata"))
    build_scored(folder, source, **scores)
    page = open_report()
    page.select_option("#show", "Edited since review")
    expect(page.locator("#progress")).to_have_text("1 clip, 0 decided")


def test_the_list_is_filtered_and_sorted(rows, open_report):
    page = open_report()
    page.select_option("#order", "Worst match")
    assert transcripts(page) == [row["text"] for row in reversed(rows)]
    page.select_option("#show", "Probably wrong")
    assert transcripts(page) == [rows[2]["text"], rows[1]["text"]]
    page.fill("#search", "M̃OL")
    assert transcripts(page) == [rows[1]["text"]]
    page.locator("#groups").get_by_text("B").click()
    assert transcripts(page) == ["ore", "a pan"]
    page.click("#group")
    page.select_option("#reason", "overlapping talk")
    assert transcripts(page) == [rows[3]["text"]]


def test_two_tabs_lose_nothing(rows, open_report):
    one, other = open_report(), open_report()
    one.locator("[data-action=right]").nth(0).click()
    other.locator("[data-action=drop]").nth(1).click()
    for page in (one, other):
        expect(page.locator("#save")).to_have_text("Save decisions (2 new)")


def test_a_browser_that_stores_nothing_says_so(tmp_path, context, folder, rows, open_report):
    context.add_init_script("Storage.prototype.setItem = () => { throw new Error('full') }")
    page = open_report()
    page.locator("[data-action=right]").first.click()
    expect(page.locator("#storage-warning")).to_be_visible()
    assert sum(row["reviewed"] for row in build(folder, review=download(page, tmp_path))) == 1
