"""The hooks that give submissions their free late days, and keep those up to date."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from rlgrade.course import Assignment, Course
from rlgrade.errors import CommandError
from rlgrade.late_days.registry import ClassLateness, CourseLink, LateDayRegistry, load_shared_policies
from rlgrade.lms.cohort import Cohort
from rlgrade.model.bundle import Bundle
from rlgrade.model.late import FreeDayBalance, SubmissionLateness
from rlgrade.model.submission import Submission
from rlgrade.store.database import Database
from rlgrade.store.directory import LogFunction, OutputDirectory
from rlgrade.store.plugins import DirectoryPlugin
from rlgrade.store.sync import open_database, sync_class

_LINK_KEY = "term"


def validate_free_days(course: Course, assignment: Assignment) -> None:
    """Raise CommandError if the handouts of `assignment` and the rest of `course` would state different `free_days`."""
    if assignment.spec.late and assignment.spec.late.free_days:
        load_shared_policies(course)


def prepare_balances(
    course: Course, cohort: Cohort, directory: OutputDirectory, database: Database, has_all_submissions: bool
) -> Callable[[Submission], Submission]:
    """Link `directory` to `course`, and return a function that adds its balance to a submission of `cohort`.

    So a submission's first published result is already correct.
    """
    policies = {cohort.get_bundle(id).name: cohort.get_bundle(id).spec.late for id in cohort.ids}
    shared_policies = {name: policy for name, policy in policies.items() if policy and policy.free_days}
    link = None
    balances: dict[str, FreeDayBalance] = {}
    if shared_policies:
        previous_link, root = database.get_value(_LINK_KEY, CourseLink), course.root.resolve()
        has_all_submissions = has_all_submissions or bool(previous_link and previous_link.has_all_submissions)
        link = CourseLink(str(root), os.path.relpath(root, directory.path.resolve()), has_all_submissions)
        registry = LateDayRegistry(link, directory.path)
        for name, policy in shared_policies.items():
            authors = {id: cohort.list_authors(id) for id in cohort.ids if cohort.get_bundle(id).name == name}
            balances |= registry.compute_balances(name, policy, authors)
    with database.transaction():
        database.set_value(_LINK_KEY, link)
    return lambda submission: replace(submission, free_days=balances.get(submission.id))


class LateDaysPlugin(DirectoryPlugin):
    """Publishes the lateness of this class, and updates its balances when an earlier assignment changes."""

    _registry: LateDayRegistry | None = None  # Set by `wrap_refresh`, if the course has free days and can be read.

    def on_submission_stored(self, bundle: Bundle, submission: Submission, secret: str) -> None:
        """Store the balance of `submission` separately too, where it is fast to read."""
        if submission.free_days:
            self.database.set_value(f"free days/{submission.id}", submission.free_days)

    @contextmanager
    def wrap_refresh(self, log: LogFunction) -> Iterator[None]:
        """Refresh the course's other directories: before, for the earlier ones' extensions, and after, for later ones.

        That happens outside this directory's transaction, because two commands could otherwise deadlock.
        """
        self._open_registry(log)
        messages = self._refresh_other_directories()
        for message in messages:
            log(message)
        yield
        for message in self._refresh_other_directories():
            if message not in messages:
                log(message)

    def update_submissions(self) -> str:
        """Publish the lateness of this class, and store each balance that has changed."""
        registry, database = self._registry, self.database
        link = database.get_value(_LINK_KEY, CourseLink)
        if not (registry and link):
            return ""
        balances: dict[str, FreeDayBalance] = {}
        classes: dict[str, dict[str, SubmissionLateness]] = {}
        misfiled_assignments = set()  # Work that was submitted to the wrong assignment says nothing of the right one.
        for result in database.list_results():
            if result.late_days and (balance := database.get_value(f"free days/{result.id}", FreeDayBalance)):
                balances[result.id] = balance
                lateness = SubmissionLateness(balance.authors, result.late_days.late, result.needs_submission_time)
                classes.setdefault(result.assignment, {})[result.id] = lateness
                if any(flag.kind == "assignment" for flag in result.flags):
                    misfiled_assignments.add(result.assignment)
        bundles = [bundle for bundle in database.list_latest_bundles() if bundle.name in classes]
        policies = {bundle.name: bundle.spec.late for bundle in bundles if bundle.spec.late}
        if link.has_all_submissions:
            names = [name for name in policies if name not in misfiled_assignments]
            registry.publish_lateness(
                {name: ClassLateness.from_policy(policies[name], classes[name].values()) for name in names}
            )
        has_changes = False
        for name, policy in policies.items():
            authors = {id: lateness.authors for id, lateness in classes[name].items()}
            for id, balance in registry.compute_balances(name, policy, authors).items():
                if balance != balances[id]:
                    self._store_balance(name, id, balance)
                    has_changes = True
        return "Free late days" if has_changes else ""

    def _store_balance(self, assignment: str, id: str, balance: FreeDayBalance) -> None:
        database = self.database
        database.add_submission(assignment, id, replace(database.get_submission(assignment, id), free_days=balance))
        database.set_value(f"free days/{id}", balance)
        database.set_unscored(assignment, id)

    def _open_registry(self, log: LogFunction) -> None:
        link = self.database.get_value(_LINK_KEY, CourseLink)
        try:
            self._registry = LateDayRegistry(link, self.directory.path) if link else None
        except CommandError as error:
            log(f"Free late days stay as they were last counted. {error} Fix that, or grade again to name the course.")

    def _refresh_other_directories(self) -> list[str]:
        """Synchronize each other directory of the course, and return its messages, prefixed with its path."""
        paths = self._registry.list_other_directories() if self._registry else []
        return [f"{path}: {message}" for path in paths for message in self._refresh_other(OutputDirectory(path))]

    @classmethod
    def _refresh_other(cls, directory: OutputDirectory) -> list[str]:
        messages: list[str] = []
        try:
            directory.require_results()
            with open_database(directory, messages.append) as database:
                plugin = cls(directory, database)
                plugin._open_registry(messages.append)
                if plugin._registry:
                    _, sync = sync_class(directory, database, [plugin], messages.append)
                    messages += sync.errors
        except CommandError as error:
            messages.append(f"Its free late days could not be updated. {error}")
        return list(dict.fromkeys(messages))
