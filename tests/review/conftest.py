import pytest
from browser import launch_browser


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as instance:
        yield instance
