import pytest

from tests.integrations.openai_agents.desk import Desk


@pytest.fixture(params=["run", "streamed"])
def desk(request, loop):
    desk = Desk(loop, request.param == "streamed")
    yield desk
    desk.session.close()


@pytest.fixture
def engine(desk, open_engine):
    return open_engine(*desk.shop.tools, desk.shop.mail)
