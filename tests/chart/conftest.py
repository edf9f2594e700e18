import os
from itertools import count

import pytest

from hitherto import Guards
from hitherto_checker import check
from tests.chart.browser import CHROMIUM, MISSING, chromium


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright holds an event loop, which would be in others' way."""
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(MISSING)
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a page's file. An error, a breach of its policy or another request fails the test."""
    context = browser.new_context(viewport={"width": 1400, "height": 860}, offline=True)
    page, troubles, opened = context.new_page(), [], set()
    page.on("pageerror", troubles.append)
    page.on("console", troubles.append)
    page.on("request", lambda request: request.url in opened or troubles.append(request))

    def go(path, fragment=""):
        opened.add(path.as_uri())
        page.goto(path.as_uri() + fragment)
        return page

    go.troubles, go.page = troubles, page
    yield go
    context.close()
    assert not troubles


@pytest.fixture
def chart(visit, tmp_path):
    """Checks traces against guards, as text or a path, and opens their chart."""
    numbers = count()

    def make(guards, *traces):
        path = tmp_path / f"chart{next(numbers)}.html"
        loaded = Guards.parse(guards) if isinstance(guards, str) else guards
        check(loaded, *traces, verdicts=True, html=path)
        return visit(path)

    return make
