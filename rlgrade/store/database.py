"""results.db: the submissions, their job results and every decision. All published files are derived from it."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from rlgrade.errors import CommandError
from rlgrade.files import compute_digest
from rlgrade.model.bundle import Bundle
from rlgrade.model.decisions import Decision
from rlgrade.model.grading import GradingRecord
from rlgrade.model.results import ClassResults, Result
from rlgrade.model.submission import Submission

SCHEMA_VERSION = 2  # A new file has 0. Format 2 has 1, and format 1 has no database.
_LOCK_TIMEOUT_SECONDS = 600
_SCHEMA = (
    "CREATE TABLE notes (name TEXT PRIMARY KEY, data BLOB)",  # A key-value store.
    "CREATE TABLE bundles (version TEXT PRIMARY KEY, name TEXT, data BLOB)",
    # Every submission that was ever graded here.
    "CREATE TABLE submissions (assignment TEXT, id TEXT, data BLOB, PRIMARY KEY (assignment, id))",
    # The current class. `result` is the last published result, and is outdated unless `scored` is set.
    "CREATE TABLE gradings (id TEXT PRIMARY KEY, assignment TEXT, scored INTEGER, result BLOB, data BLOB)",
    "CREATE INDEX unscored ON gradings (scored)",
    "CREATE TABLE decisions (number INTEGER PRIMARY KEY, revision TEXT UNIQUE, data BLOB)",
)


class Database:
    """A connection to the database at `path`, for one thread. Records are stored as MessagePack."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection = sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None)
        self._execute = self._connection.execute
        self._bundle_cache: dict[str, Bundle] = {}

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run the block atomically, and exclusively of other processes' transactions."""
        self._execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def get_schema_version(self) -> int:
        """Return the version of the stored data. Raise CommandError if it is later than SCHEMA_VERSION."""
        version: int = self._execute("PRAGMA user_version").fetchone()[0]
        if version > SCHEMA_VERSION:
            raise CommandError(f"{self._path} was written by a later version of rlgrade. Upgrade rlgrade.")
        return version

    def update_schema_version(self) -> None:
        """Record that the stored data has SCHEMA_VERSION."""
        self._execute(f"PRAGMA user_version = {SCHEMA_VERSION}")

    def create_tables(self) -> None:
        """Create the tables of a new database."""
        for statement in _SCHEMA:
            self._execute(statement)
        self.update_schema_version()

    def get_value[T](self, key: str, value_type: type[T]) -> T | None:
        """Return the value that is stored under `key`, decoded as `value_type`."""
        return self._fetch_record(value_type, "SELECT data FROM notes WHERE name = ?", key)

    def set_value(self, key: str, value: object) -> None:
        """Store `value` under `key`. An equal value is not written again, because the review server polls the file."""
        data = _encode_record(value)
        if self._execute("SELECT data FROM notes WHERE name = ?", [key]).fetchone() != (data,):
            self._execute("REPLACE INTO notes VALUES (?, ?)", (key, data))

    def add_bundle(self, bundle: Bundle) -> str:
        """Store `bundle` and return its version. Hidden checks are omitted, because reviewers get this file."""
        data = msgspec.msgpack.encode(replace(bundle, hidden_checks={}))
        version = compute_digest(data)
        self._execute("REPLACE INTO bundles VALUES (?, ?, ?)", (version, bundle.name, data))
        return version

    def get_bundle(self, version: str) -> Bundle:
        """Return the bundle for which `add_bundle` returned `version`."""
        if version not in self._bundle_cache:
            bundle = self._fetch_record(Bundle, "SELECT data FROM bundles WHERE version = ?", version)
            assert bundle
            self._bundle_cache[version] = bundle
        return self._bundle_cache[version]

    def read_raw_bundle(self, version: str) -> dict[str, Any]:
        """Return the bundle of `version` with exactly the fields that were stored, for a migration."""
        return self._fetch_record(dict[str, Any], "SELECT data FROM bundles WHERE version = ?", version) or {}

    def list_latest_bundles(self) -> list[Bundle]:
        """Return the latest bundle of each assignment that was ever graded here."""
        rows = self._execute("SELECT version, max(rowid) FROM bundles GROUP BY name").fetchall()
        return [self.get_bundle(version) for version, _ in rows]

    def add_submission(self, assignment: str, id: str, submission: Submission | None) -> None:
        """Store `submission` under `assignment` and `id`. None records only that it was graded."""
        self._execute("REPLACE INTO submissions VALUES (?, ?, ?)", (assignment, id, _encode_record(submission)))

    def get_submission(self, assignment: str, id: str) -> Submission:
        """Return the submission `id` of `assignment`, or raise CommandError."""
        query = "SELECT data FROM submissions WHERE assignment = ? AND id = ?"
        return self._require_record(self._fetch_record(Submission, query, assignment, id), id)

    def get_assignments_by_id(self) -> dict[str, str]:
        """Return the latest assignment of every submission id that was ever graded here."""
        return dict(self._execute("SELECT id, assignment FROM submissions ORDER BY rowid"))

    def add_grading(self, assignment: str, id: str, grading: GradingRecord | None) -> None:
        """Store the `grading` of submission `id` on `assignment`, and mark its result as outdated."""
        self._execute(
            "INSERT INTO gradings VALUES (?1, ?2, 0, NULL, ?3) "
            "ON CONFLICT (id) DO UPDATE SET assignment = ?2, scored = 0, data = ?3",
            (id, assignment, _encode_record(grading)),
        )

    def update_grading(self, id: str, grading: GradingRecord) -> None:
        """Replace the `grading` of submission `id`, without marking its result as outdated."""
        self._execute("UPDATE gradings SET data = ? WHERE id = ?", (_encode_record(grading), id))

    def get_grading(self, id: str) -> GradingRecord:
        """Return the grading of submission `id`, or raise CommandError."""
        return self._require_record(self._fetch_record(GradingRecord, "SELECT data FROM gradings WHERE id = ?", id), id)

    def find_grading(self, assignment: str, id: str) -> GradingRecord | None:
        """Return the grading of submission `id`, if it is stored and is of `assignment`."""
        query = "SELECT data FROM gradings WHERE assignment = ? AND id = ?"
        return self._fetch_record(GradingRecord, query, assignment, id)

    def read_raw_grading(self, id: str) -> dict[str, Any]:
        """Return the grading of submission `id` with exactly the fields that were stored, for a migration."""
        return self._fetch_record(dict[str, Any], "SELECT data FROM gradings WHERE id = ?", id) or {}

    def remove_gradings_except(self, ids: Collection[str]) -> list[str]:
        """Remove all but `ids` from the class, and return the removed ids. Their submissions and decisions remain."""
        rows = [row for row in self._execute("SELECT id FROM gradings").fetchall() if row[0] not in ids]
        self._connection.executemany("DELETE FROM gradings WHERE id = ?", rows)
        return [id for (id,) in rows]

    def set_unscored(self, assignment: str, id: str) -> None:
        """Mark the result of submission `id` as outdated, if it is of `assignment`."""
        self._execute("UPDATE gradings SET scored = 0 WHERE assignment = ? AND id = ?", (assignment, id))

    def list_unscored(self) -> list[tuple[str, str]]:
        """Return the assignment and id of each submission whose result is outdated and can be computed."""
        return self._execute("SELECT assignment, id FROM gradings WHERE scored = 0 AND data NOT NULL").fetchall()

    def require_all_scored(self) -> None:
        """Raise CommandError if an outdated result has no grading to be computed from."""
        for (id,) in self._execute("SELECT id FROM gradings WHERE scored = 0").fetchall():
            self.get_grading(id)

    def set_result(self, result: Result) -> None:
        """Store `result` as the up-to-date result of its submission."""
        self._execute("UPDATE gradings SET scored = 1, result = ? WHERE id = ?", (_encode_record(result), result.id))
        self.set_value("published", False)

    def list_results(self, ids: Collection[str] | None = None) -> list[Result]:
        """Return the published results of `ids`, or by default of the whole class, sorted by id."""
        if ids is None:
            rows = self._execute("SELECT result FROM gradings ORDER BY id").fetchall()
        else:
            rows = [self._execute("SELECT result FROM gradings WHERE id = ?", [id]).fetchone() for id in sorted(ids)]
        decoder = msgspec.msgpack.Decoder(Result)
        return [decoder.decode(data) for (data,) in rows if data]

    def set_class_summary(self, results: ClassResults) -> None:
        """Store all of `results` except its submissions."""
        self.set_value("class", replace(results, submissions=[]))
        self.set_value("published", False)

    def get_class_summary(self) -> ClassResults | None:
        """Return the class results without submissions, or None before the first grading has finished."""
        return self.get_value("class", ClassResults)

    def get_class_results(self) -> ClassResults | None:
        """Return the class summary with all published results."""
        summary = self.get_class_summary()
        return replace(summary, submissions=self.list_results()) if summary else None

    def add_decision(self, decision: Decision) -> None:
        """Append `decision`, and mark the result of its submission as outdated."""
        row = decision.revision, _encode_record(decision)
        self._execute("INSERT INTO decisions (revision, data) VALUES (?, ?)", row)
        self.set_unscored(decision.assignment, decision.id)

    def list_decisions(self) -> list[Decision]:
        """Return all decisions, in the order in which they were stored."""
        decoder = msgspec.msgpack.Decoder(Decision)
        return [decoder.decode(data) for (data,) in self._execute("SELECT data FROM decisions ORDER BY number")]

    def _fetch_record[T](self, record_type: type[T], query: str, *parameters: str) -> T | None:
        row = self._execute(query, parameters).fetchone()
        if row is None or row[0] is None:
            return None
        return msgspec.msgpack.decode(row[0], type=record_type)

    def _require_record[T](self, record: T | None, id: str) -> T:
        if record is None:
            remedy = "Grade the class again: manual scores are kept."
            raise CommandError(f"{self._path.parent} has no usable copy of {id}. {remedy}")
        return record


def _encode_record(record: object) -> bytes | None:
    return None if record is None else msgspec.msgpack.encode(record)
