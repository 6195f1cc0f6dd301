"""The files of the tiny course that tests edit, relative to its root."""

PUBLIC_CHECKS = "assignments/signs/checks/test_agent.py"
RUBRIC = "assignments/signs/assignment.toml"
REFERENCE = "reference/signs/agent.py"
CATALOGUE = "graders/signs/catalogue.toml"
CALIBRATION = "graders/signs/calibration.json"


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
