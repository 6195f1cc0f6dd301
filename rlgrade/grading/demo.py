"""`grade demo`: grading a sample class, in the format of a Gradescope export."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rlgrade.course import BUILT_IN_COURSE, Assignment, Course
from rlgrade.course.catalogue import read_catalogue
from rlgrade.course.demo_class import DemoSubmission, build_demo_files, has_demo_class, read_demo_class
from rlgrade.errors import CommandError
from rlgrade.files import write_tree
from rlgrade.grading.pipeline import grade_class
from rlgrade.grading.plan import GradeRequest
from rlgrade.grading.progress import ProgressListener
from rlgrade.lms.gradescope import GRADESCOPE_METADATA_FILE
from rlgrade.model.decisions import DecisionKey, ManualScore
from rlgrade.model.grading import GradingOptions
from rlgrade.model.late import LatePolicy
from rlgrade.model.results import ClassResults
from rlgrade.packages import find_distribution, format_install_command, list_missing_packages
from rlgrade.sandbox.host.scratch import open_scratch_directory
from rlgrade.sheets import render_sheet
from rlgrade.store.directory import LogFunction, OutputDirectory
from rlgrade.store.history import read_history, save_history
from rlgrade.store.sync import open_database, refresh_directory

# It needs no extra. It is inside the built-in course's directory, which no sandbox can read.
DEMO_COURSE = BUILT_IN_COURSE / "demo_course"


class _DemoDownload:
    """A Gradescope export and a roster in `directory`, and the manual scores that the sample class has."""

    def __init__(self, directory: Path) -> None:
        self.path, self.roster_path = directory / "submissions", directory / "roster.csv"
        self.manual_scores: dict[DecisionKey, ManualScore] = {}
        self._metadata: dict[str, object] = {}
        self._student_names: list[str] = []

    def add_class(self, assignment: Assignment, id_prefix: str) -> LatePolicy | None:
        """Write the sample class of `assignment`, with `id_prefix` before each id. Return its late policy."""
        demo_class = read_demo_class(assignment)
        late_policy = demo_class.late or assignment.spec.late
        for name, files in build_demo_files(assignment, demo_class).items():
            id, entry = id_prefix + name, demo_class.submissions[name]
            write_tree(self.path / id, {"submission.zip": _build_truncated_zip(files)} if entry.damaged else files)
            self._metadata[id] = {":submitters": [{":name": id}], ":created_at": self._format_time(entry, late_policy)}
            for item in entry.manual_scores | entry.comments:
                score = ManualScore(item, entry.manual_scores.get(item), comment=entry.comments.get(item, ""))
                self.manual_scores[DecisionKey(assignment.name, id, item)] = score
        self._student_names += [id_prefix + name for name in [*demo_class.submissions, *demo_class.absent]]
        (self.path / GRADESCOPE_METADATA_FILE).write_bytes(json.dumps(self._metadata, ensure_ascii=False).encode())
        self.roster_path.write_bytes(render_sheet([["name"], *([name] for name in self._student_names)]))
        return late_policy

    def _format_time(self, entry: DemoSubmission, late_policy: LatePolicy | None) -> str:
        if not late_policy:
            return ""
        hours_late = -1.7 * (1 + len(self._metadata)) if entry.hours_late is None else entry.hours_late
        return (late_policy.deadline + timedelta(hours=hours_late)).isoformat()


def select_default_assignment(course: Course, log: LogFunction) -> Assignment:
    """Return an assignment of `course` that can run here. Prefer one with its own sample class, and then training."""
    assignments = [course[name] for name in course.load_bundles(None, log)]
    assignments.sort(key=lambda assignment: (not has_demo_class(assignment), not read_catalogue(assignment).demo.train))
    for assignment in assignments:
        missing = list_missing_packages(assignment.spec.packages)
        if not missing:
            return assignment
        log(f"Skipping {assignment.name}, which needs: {format_install_command(missing)}")
    raise CommandError("No assignment can run until its packages are installed.")


def find_required_extras(assignment: Assignment) -> list[str]:
    """Return the names of rlgrade's extras that install any of the `[packages]` of `assignment`."""
    distribution = find_distribution("rlgrade")
    if not distribution:
        return []
    package_names = {canonicalize_name(Requirement(text).name) for text in assignment.spec.packages.values()}
    requirements = map(Requirement, distribution.requires or [])
    markers = [
        entry.marker for entry in requirements if entry.marker and canonicalize_name(entry.name) in package_names
    ]
    extras = distribution.metadata.get_all("Provides-Extra", [])
    return [extra for extra in extras if any(marker.evaluate({"extra": extra}) for marker in markers)]


def describe_extras(course: Course) -> str:
    """Return a table of the extras that each assignment of `course` needs, and how to install one."""
    lines = ["The built-in assignments need extras. `grade demo NAME` grades a sample class for one of them."]
    for name, assignment in course.assignments.items():
        lines.append(f"  {name:<16} {', '.join(find_required_extras(assignment))}")
    lines.append('To install an extra, run `pip install ".[EXTRA]"` in a clone. `make setup` installs them all.')
    return "\n".join(lines)


def grade_demo(
    course: Course,
    assignments: Sequence[Assignment],
    directory: OutputDirectory,
    request: GradeRequest,
    listener: ProgressListener,
) -> ClassResults:
    """Grade the sample classes of `assignments`. The other arguments are as in `grade_class`."""
    options = {}
    with open_scratch_directory() as scratch_directory:
        download = _DemoDownload(scratch_directory)
        for assignment in assignments:
            late_policy = download.add_class(assignment, f"{assignment.name}-" if len(assignments) > 1 else "")
            bundle = replace(assignment.bundle, spec=replace(assignment.spec, late=late_policy))
            time_limit = read_catalogue(assignment).demo.time_limit
            options[assignment.name] = GradingOptions(bundle, train=request.train, time_limit=time_limit)
        if not directory.has_results():  # Existing results may be a real class's, which `grade_class` will refuse.
            _record_manual_scores(directory, download.manual_scores, listener.log)
        request = dataclasses.replace(request, roster=download.roster_path)
        results = grade_class(download.path, course, directory, request, listener, options)
    if not _record_manual_scores(directory, download.manual_scores, listener.log):
        return results
    with open_database(directory, listener.log) as database:
        return refresh_directory(directory, database, listener.log)


def _record_manual_scores(directory: OutputDirectory, scores: dict[DecisionKey, ManualScore], log: LogFunction) -> bool:
    """Record those of `scores` that have no decision yet, and return whether there were any."""
    with directory.lock_for_grading(log), open_database(directory, log) as database, database.transaction():
        history = read_history(directory, database)
        new_keys = [key for key in scores if not history.get_latest(key)]
        for key in new_keys:
            history.record_decision(key, scores[key], "grade demo")
        save_history(directory, database, history)
    return bool(new_keys)


def _build_truncated_zip(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()[: len(buffer.getvalue()) // 2]
