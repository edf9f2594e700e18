"""Headless Chromium, for the tests, the benchmark and the manual's picture."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MISSING = "Chromium is not on PATH"

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def chromium():
    if CHROMIUM is None:
        raise SystemExit(MISSING)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*_OFFLINE, "--disable-lcd-text"]
        )
        try:
            yield browser
        finally:
            browser.close()


def selected(page):
    return page.locator("#details h2 .name").text_content()


def after(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    return selected(page)


def texts(page, selector):
    return page.locator(selector).all_text_contents()
