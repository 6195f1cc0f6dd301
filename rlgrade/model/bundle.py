"""A bundle: an assignment in the form in which it is graded."""

from functools import cached_property

from msgspec import field
from msgspec.structs import replace

from rlgrade.model.calibration import Calibration, KnownMistake
from rlgrade.model.record import Record
from rlgrade.model.scenario import Profile
from rlgrade.model.spec import AssignmentSpec

_NOT_PROVIDED = ("checks/", "assignment.toml", "handout.md")


class Bundle(Record, kw_only=True, dict=True):
    """Everything about an assignment except its solution. `Assignment.bundle` builds it from the course's files."""

    name: str
    spec: AssignmentSpec
    files: dict[str, bytes]  # The contents of assignments/NAME, apart from the large files.
    large_files: dict[str, str] = {}  # A hash of each. Workers get their contents separately.
    template: dict[str, bytes] = {}  # The course's student_template.
    hidden_checks: dict[str, bytes] = {}
    grading_guide: dict[str, str] = field(default={}, name="guide")  # By the id of a manual item.
    mistakes: dict[str, KnownMistake] = {}
    calibrations: dict[Profile, Calibration] = {}
    stale_scenarios: dict[Profile, list[str]] = field(default={}, name="stale")  # Changed since their calibration.
    code_version: str  # A hash of the provided code and public checks.
    rubric_version: str  # A hash of the items, penalties, deadline, scenarios and limits.
    checks_version: str  # A hash of the code, the hidden checks and the calibrations.
    hidden_checks_version: str = ""  # A hash of `hidden_checks`. Empty in a public bundle, or one of format 1 or 2.

    @cached_property
    def provided_files(self) -> dict[str, bytes]:
        """What the course supplies to every sandbox: provided code and the skeleton."""
        return {name: data for name, data in self.files.items() if is_provided_file(name)}

    @cached_property
    def skeleton(self) -> dict[str, bytes]:
        return {name: self.files[name] for name in self.spec.files if name in self.files}

    @cached_property
    def public_checks(self) -> dict[str, bytes]:
        return {name.removeprefix("checks/"): data for name, data in self.files.items() if name.startswith("checks/")}

    @property
    def file_names(self) -> set[str]:
        return {*self.files, *self.large_files}

    @property
    def kit_version(self) -> str:
        return f"{self.code_version}-{self.rubric_version}"

    def embed_large_files(self, files: dict[str, bytes]) -> "Bundle":
        """Return the bundle with `files`, the contents of its large files, which running code needs."""
        return replace(self, files=self.files | files, large_files={})

    def to_public(self) -> "Bundle":
        """Return what students may have. It keeps the reference's curves, and the signatures on public checks."""
        public, hidden = b"".join(self.public_checks.values()), b"".join(self.hidden_checks.values())

        def is_public(check_name: str) -> bool:
            definition = f"def test_{check_name.partition('[')[0]}(".encode()
            return definition in public and definition not in hidden

        mistakes = {}
        for name, mistake in self.mistakes.items():
            if signatures := {check: failures for check, failures in mistake.signatures.items() if is_public(check)}:
                mistakes[name] = replace(mistake, signatures=signatures)
        return replace(
            self,
            hidden_checks={},
            hidden_checks_version="",
            grading_guide={},
            mistakes=mistakes,
            calibrations={
                profile: replace(calibration, items={}) for profile, calibration in self.calibrations.items()
            },
        )


def is_provided_file(name: str) -> bool:
    """Return whether the sandbox gets the file `name` of an assignment's directory."""
    return not name.startswith(_NOT_PROVIDED)
