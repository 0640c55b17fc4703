import pytest

from local_hub import Hub


@pytest.fixture
def hub():
    served = Hub()
    yield served
    served.close()
