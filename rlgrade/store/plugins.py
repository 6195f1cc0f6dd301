"""The extension point through which optional features keep data and files in the output directory."""

from contextlib import AbstractContextManager, nullcontext

from rlgrade.extensions import DIRECTORY_PLUGINS, load_extensions
from rlgrade.model.bundle import Bundle
from rlgrade.model.results import ClassResults, Result
from rlgrade.model.submission import Submission
from rlgrade.store.database import Database
from rlgrade.store.directory import LogFunction, OutputDirectory


class DirectoryPlugin:
    """The base of a feature's hooks, which do nothing by default. All but `wrap_refresh` run inside a transaction."""

    def __init__(self, directory: OutputDirectory, database: Database) -> None:
        self.directory, self.database = directory, database

    def on_submission_stored(self, bundle: Bundle, submission: Submission, secret: str) -> None:
        """Handle a `submission` that was just graded. `secret` is empty if the grading has no training."""

    def wrap_refresh(self, log: LogFunction) -> AbstractContextManager[None]:
        """Return a context manager that surrounds the transaction in which the class is published."""
        return nullcontext()

    def update_submissions(self) -> str:
        """Change stored submissions after the sheets are imported. Return the cause of any change, or else ""."""
        return ""

    def annotate_result(self, result: Result) -> Result:
        """Return `result` as it is to be published."""
        return result

    def write_pages(self, results: ClassResults) -> None:
        """Write the feature's files for `results`, whenever the class page is written."""


def load_plugins(directory: OutputDirectory, database: Database) -> list[DirectoryPlugin]:
    """Return an instance of each registered plugin for `directory`, whose open `database` is given."""
    return [plugin_class(directory, database) for plugin_class in load_extensions(DIRECTORY_PLUGINS)]
