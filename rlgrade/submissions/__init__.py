"""Reading one student's files into a `Submission`, without executing or modifying them.

`tree` and `collection` read the files within limits. `selection` assigns them to the assignment's file names, using
`matching`. The other modules each extract one kind of fact, and `assembly` combines those.
"""

from collections.abc import Mapping
from pathlib import Path

from rlgrade.model.bundle import Bundle
from rlgrade.model.submission import Submission
from rlgrade.submissions.assembly import assemble_submission
from rlgrade.submissions.kit_files import HAND_IN_ARCHIVE
from rlgrade.submissions.tree import make_directory_node, make_memory_tree, open_path


def from_files(id: str, bundle: Bundle, files: Mapping[str, bytes]) -> Submission:
    """Read `files`, which are keyed by path, as the submission `id` to `bundle`."""
    return assemble_submission(id, bundle, make_memory_tree(files))


def from_directory(id: str, bundle: Bundle, directory: Path) -> Submission:
    """Read `directory` as the submission `id` to `bundle`. In a kit, the archive that it packed earlier is ignored."""
    is_kit = (directory / "pytest.ini").exists()
    root = open_path(directory, [directory / HAND_IN_ARCHIVE] if is_kit else [])
    return assemble_submission(id, bundle, root if root.children else make_directory_node("", [root]))
