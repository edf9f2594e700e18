"""Remakes docs/chart.png: `python -m tests.chart.picture`, from the root of the clone."""

import tempfile
from pathlib import Path

from hitherto_checker import check
from tests.chart.browser import chromium


def main():
    example = Path("examples/code_review")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        chart = Path(folder, "chart.html")
        check(example / "review.cpl", example / "failure_seen.jsonl", html=chart)
        page = browser.new_page(viewport={"width": 1320, "height": 790}, color_scheme="light")
        page.goto(chart.as_uri())
        page.screenshot(path="docs/chart.png")


if __name__ == "__main__":
    main()
