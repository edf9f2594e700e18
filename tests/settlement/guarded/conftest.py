import pytest

from tests.settlement.guarded.shop import Shop


@pytest.fixture
def shop():
    return Shop()
