"""The course's secret."""

import pytest

from rlgrade.course import Course
from rlgrade.errors import CommandError


@pytest.mark.parametrize("blank", [" ", "\n", "\t" * 40])
def test_load_secret_rejects_blank_variable_and_blank_file(tmp_path, monkeypatch, blank):
    monkeypatch.setenv("RLGRADE_SECRET", blank)
    with pytest.raises(CommandError, match="RLGRADE_SECRET is blank"):
        Course(tmp_path).load_secret()
    monkeypatch.delenv("RLGRADE_SECRET")
    (tmp_path / ".secret").write_text(blank)
    with pytest.raises(CommandError, match="does not hold a secret"):
        Course(tmp_path).load_secret()
