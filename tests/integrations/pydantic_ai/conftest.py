import pytest

from tests.integrations.pydantic_ai.desk import Desk


@pytest.fixture
def desk(loop):
    return Desk(loop)


@pytest.fixture
def engine(desk, open_engine):
    return open_engine(*desk.shop.tools, desk.shop.mail)
