"""The files of a kit."""

import re

from tiny_course import SIGNS

from rlgrade.authoring.release import build_kit_files

FIRST_NODE_24_VERSIONS = {"checkout": 5, "setup-python": 6, "upload-artifact": 6}


def test_kit_workflow_uses_no_action_that_needs_node_20():
    workflow = build_kit_files(SIGNS)[".github/workflows/checks.yml"].decode()
    versions = dict(re.findall(r"uses: actions/([\w-]+)@v(\d+)", workflow))
    assert versions.keys() == FIRST_NODE_24_VERSIONS.keys()
    assert all(int(version) >= FIRST_NODE_24_VERSIONS[action] for action, version in versions.items())
