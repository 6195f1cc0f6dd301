import os

import pytest
from hypothesis import settings
from shared_pool import SharedPool

collect_ignore = ["tiny"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
os.environ["RLGRADE_SECRET"] = "0123456789abcdef" * 2
os.environ["RLGRADE_TEST_SLOWDOWN"] = "1"  # Without it, a slow machine waits several times as long for each timeout.


@pytest.hookimpl(tryfirst=True)  # `-m` selects tests in the same hook.
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.system)


@pytest.fixture(autouse=True, scope="session")
def isolate_cache(tmp_path_factory):
    """No test may depend on job results that an earlier run left in the user's cache."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True, scope="session")
def share_workers():
    pool = SharedPool()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rlgrade.grading.grader.LocalPool", pool.acquire)
        patch.setattr("rlgrade.jobs.pool._MAX_WORKERS", 4)
        yield
    pool.shut_down()


@pytest.fixture(scope="session")
def first_grading(tmp_path_factory):
    from graded_course import grade_sample_class  # Most test files do not need its imports.

    return grade_sample_class(tmp_path_factory.mktemp("workspace"))


@pytest.fixture
def workspace(first_grading, tmp_path):
    """A graded class with pending manual items. Automatic points: right 10, mistaken 6, suspect 6 and a flag."""
    return first_grading.copy(tmp_path / "workspace")
