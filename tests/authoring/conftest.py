import shutil

import pytest
from tiny_course import COURSE


@pytest.fixture
def course(tmp_path):
    """The root of a copy of the tiny course."""
    return shutil.copytree(COURSE.root, tmp_path / "course")
