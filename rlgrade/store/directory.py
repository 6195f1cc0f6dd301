"""The layout of the output directory, and its lock."""

import getpass
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from rlgrade.errors import CommandError
from rlgrade.files import compute_digest
from rlgrade.store.database import Database

LogFunction = Callable[[str], None]


class OutputDirectory:
    """The paths in the output directory at `path`, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.database_path = path / "results.db"
        self.journal_directory = path / "receipts"
        self.marks_path = path / "marks.csv"
        self.returned_directory = path / "returned"
        self.marks_log_path = path / "marks.log"
        self.extensions_path = path / "extensions.csv"
        self.results_path = path / "results.json"
        self.cache_directory = path / "evidence"
        self.roster_path = path / "last-roster.csv"
        self.similarity_path = path / "similar.json"
        self.similarity_page_path = path / "similar.html"

    def has_results(self) -> bool:
        """Return whether any release has graded into this directory."""
        return self.database_path.exists() or self.results_path.exists()

    def require_results(self) -> None:
        """Raise CommandError unless the directory has results."""
        if not self.has_results():
            raise self.make_no_results_error()

    def make_no_results_error(self) -> CommandError:
        """Return the error for a command that needs results, and finds none."""
        return CommandError(f"{self.path} holds no results. Run `grade PATH` first, or name its directory with -o.")

    @contextmanager
    def connect(self) -> Iterator[Database]:
        """Open results.db without creating or migrating its tables. SQLite's errors become CommandError."""
        try:
            with closing(Database(self.database_path)) as database:
                yield database
        except sqlite3.OperationalError as error:
            message = f"Cannot use {self.database_path}: {error}. Finished jobs and manual scores are kept."
            raise CommandError(message) from None
        except sqlite3.DatabaseError as error:
            remedy = "Delete it and grade again: every decision is also stored in receipts/."
            raise CommandError(f"{self.database_path} is damaged ({error}). {remedy}") from None

    @contextmanager
    def lock_for_grading(self, log: LogFunction) -> Iterator[None]:
        """Create the directory and lock it against other gradings, telling `log` of a wait. Reviews are not blocked."""
        lock = FileLock(self.path / ".lock")
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(self.path.iterdir()):  # It will hold student work, which `git add -A` must not stage.
                (self.path / ".gitignore").write_text("*\n")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                log(f"Waiting for another `grade` that is using {self.path}.")
                lock.acquire()
        except OSError as error:
            raise CommandError(f"Cannot write to {self.path}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()


def get_report_path(id: str, before_appeal: bool = False) -> str:
    """Return the relative path of the report of submission `id`. It is unique on case-insensitive file systems too."""
    slug = re.sub(r"[^a-z0-9_-]+", "-", id.lower()).strip("-")[:60]
    name = slug if slug == id else f"{slug or 'report'}.{compute_digest(id)[:8]}"
    return f"reports/before-appeal/{name}.html" if before_appeal else f"reports/{name}.html"


def read_json[T](path: Path, value_type: type[T]) -> T | None:
    """Return the JSON file at `path` decoded as `value_type`, or None if it is unreadable or invalid."""
    with suppress(OSError, msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode(path.read_bytes(), type=value_type)
    return None


def get_current_user() -> str:
    """Return the login name of this process's user."""
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "unknown"


def get_file_owner(path: Path) -> str:
    """Return the login name of the owner of `path`, or else that of the current user."""
    with suppress(KeyError, OSError, NotImplementedError):
        return path.owner()
    return get_current_user()
