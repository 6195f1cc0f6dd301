"""A whole class, whose submissions are read one at a time."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC
from pathlib import Path
from statistics import mode

from msgspec.structs import replace

from rlgrade.errors import CommandError
from rlgrade.files import compute_digest
from rlgrade.lms.attribution import Attribution, AuthorClaim, assign_owners, list_owner_keys
from rlgrade.lms.layout import DownloadLayout, split_uploads
from rlgrade.lms.moodle_times import WorksheetTimes
from rlgrade.lms.roster import Roster, list_spellings, read_roster
from rlgrade.lms.upload import Upload
from rlgrade.model.blockers import Blocker
from rlgrade.model.bundle import Bundle
from rlgrade.model.hashing import hash_facts
from rlgrade.model.late import Author
from rlgrade.model.submission import Flag, Submission
from rlgrade.submissions.assembly import assemble_submission
from rlgrade.submissions.collection import collect_files
from rlgrade.submissions.filenames import is_code
from rlgrade.submissions.recognition import identify_assignment
from rlgrade.submissions.tree import MB, OUT_OF_MEMORY, open_path
from rlgrade.text import format_list, normalize_id
from rlgrade.times import localize_time

MAX_STORED_BYTES = 900 * MB  # SQLite's limit for one row is 10**9 bytes.
_MIN_PROBED_BYTES = 10 * MB
_COPY_COUNT = 4  # How many copies of a submission exist at once while it is encoded, stored and read back.
_MAJORITY_FRACTION = 0.75


@contextmanager
def open_cohort(
    path: Path,
    bundles: Mapping[str, Bundle],
    *,
    roster: Path | None = None,
    ignore: Sequence[Path] = (),
    assume_assignment: bool = True,
) -> Iterator[Cohort]:
    """Open the class, LMS download or single submission at `path`, except the paths in `ignore`.

    With `assume_assignment`, the only assignment in `bundles` is assumed even if no file resembles it.
    """
    people = read_roster(roster) if roster else None
    root = open_path(path, [*ignore, roster] if roster else ignore)
    with ExitStack() as stack:
        yield Cohort(path, split_uploads(root, bundles.values(), stack, people), bundles, people, assume_assignment)


def find_majority_assignment(assignments: Collection[str]) -> str:
    """Return the name that at least _MAJORITY_FRACTION of `assignments` have, or "" if the class is mixed."""
    counts = Counter(assignments)
    return next((name for name in counts if counts[name] >= _MAJORITY_FRACTION * len(assignments)), "")


class Cohort:
    """The submissions in `layout`, which was read from `path`. See `open_cohort` for the other parameters."""

    def __init__(
        self,
        path: Path,
        layout: DownloadLayout,
        bundles: Mapping[str, Bundle],
        roster: Roster | None,
        assume_assignment: bool,
    ):
        self._uploads = _assign_unique_ids(layout.uploads)
        self._bundles, self._roster = bundles, roster
        self._largest_size = 0  # Of the submissions read so far, which may not have been stored yet.
        self.ids = sorted(self._uploads)
        self.unattributed = sorted(layout.unattributed)  # The files of no submission.
        self.missing: list[str] = []  # The people in the roster with no submission.
        self.not_downloaded: list[str] = []  # Those for whom the LMS has an attempt that the download lacks.

        self._assignments = self._identify_assignments(assume_assignment)
        if not self._assignments:
            raise CommandError(self._explain_no_work(path))
        self._default_assignment = mode(self._assignments.values())
        self._majority_assignment = find_majority_assignment(self._assignments.values())

        self._attributions: dict[str, Attribution] = {}
        if roster:
            submissions = (self._assemble_submission(id) for id in self.ids if self.get_bundle(id).spec.partners)
            claims = {work.id: AuthorClaim(work.names, compute_digest(work.files)) for work in submissions}
            self._attributions, absences = assign_owners([self._uploads[id] for id in self.ids], claims, roster)
            for person, description in absences.items():
                if person.has_attempt:
                    self.not_downloaded.append(f"{description}: {person.attempt_status}")
                else:
                    self.missing.append(description)
            self._times = {name: WorksheetTimes(roster, bundle.spec.late) for name, bundle in bundles.items()}

    def get_bundle(self, id: str) -> Bundle:
        """Return the assignment of the submission `id`. If it is not recognized, it is the class's most common one."""
        return self._bundles[self._assignments.get(id, self._default_assignment)]

    def read_submission(self, id: str) -> Submission:
        """Read the submission `id`, and add what the LMS and the roster say about its authors and its time."""
        upload, submission = self._uploads[id], self._limit_size(self._assemble_submission(id))
        flags, notes, keys = submission.flags, submission.notes, upload.keys
        blockers, moodle = upload.blockers + submission.blockers, upload.moodle
        names = _merge_names(upload.names, submission.names)
        if self._majority_assignment not in ("", submission.assignment):
            subjects = [submission.assignment, self._majority_assignment]
            message = f"This is work on {subjects[0]}, but most of the class submitted {subjects[1]}."
            flags = [*flags, Flag("assignment", message, content_hash=hash_facts(*subjects), subjects=subjects)]
        if self._roster:
            attribution = self._attributions[id]
            names, keys = attribution.names or upload.names, list_owner_keys(upload, attribution, self._roster)
            flags, notes = flags + attribution.flags, notes + attribution.notes
            if moodle and self._roster.find_group(moodle.name):
                moodle = replace(moodle, is_group=True)
            if submitters := attribution.submitters or attribution.people:
                submission = self._times[submission.assignment].add_timing(submission, submitters, attribution.people)
            if any(person.is_draft for person in submitters):
                blockers.append(Blocker("draft", "Moodle has this work as a draft, not submitted."))
        submitted, policy = upload.submitted, self.get_bundle(id).spec.late
        if submitted and not submitted.tzinfo:
            zone = policy.deadline.tzinfo if policy else None
            submitted = localize_time(submitted, zone).astimezone(UTC) if zone else None
        return replace(
            submission,
            names=names,
            keys=keys,
            notes=notes,
            flags=flags,
            blockers=blockers,
            canvas_file_id=upload.canvas_file_id,
            moodle=moodle,
            submitted=submitted or submission.submitted,
            late=upload.late or submission.late,
        )

    def list_authors(self, id: str) -> list[Author]:
        """Return those who get the score of the submission `id`, with the identifiers that other downloads may use."""
        upload = self._uploads[id]
        people = self._attributions[id].people if self._roster else []
        members = [(person.name, list(person.keys)) for person in people]
        roster_keys = {normalize_id(key) for person in people for key in person.keys}
        members += [(name, keys) for name, keys in upload.members if roster_keys.isdisjoint(map(normalize_id, keys))]
        if len(members) > 1:
            return [_make_author(name, keys) for name, keys in members]
        name, keys = members[0] if members else ("".join(upload.names), [])
        return [_make_author(name or id, [*keys, *upload.keys], id)]

    def _identify_assignments(self, assume_assignment: bool) -> dict[str, str]:
        """Return the assignment of each submission that is recognized, by id."""
        assignments = {}
        for id in self.ids:
            if name := identify_assignment(self._uploads[id].nodes, self._bundles.values()):
                assignments[id] = name
                if len(self._bundles) == 1:  # It is the default for the rest.
                    break
        if assignments or not assume_assignment or len(self._bundles) != 1:
            return assignments
        ((name, bundle),) = self._bundles.items()
        submissions = (assemble_submission(id, bundle, self._uploads[id].root) for id in self.ids)
        return {work.id: name for work in submissions if work.files or work.blockers or work.attachments}

    def _assemble_submission(self, id: str) -> Submission:
        return assemble_submission(id, self.get_bundle(id), self._uploads[id].root)

    def _limit_size(self, submission: Submission) -> Submission:
        """Return `submission`, or an empty one with a blocker if storing it could end the grading of the class."""
        size = _measure_size(submission)
        if size > MAX_STORED_BYTES:
            cause = f"the limit is {MAX_STORED_BYTES // MB} MB, counting attachments again for each manual item"
        elif size > _MIN_PROBED_BYTES and not _can_allocate(_COPY_COUNT * max(size, self._largest_size)):
            cause = OUT_OF_MEMORY
        else:
            self._largest_size = max(size, self._largest_size)
            return submission
        problem = f"Could not use this submission of {size // MB:,} MB: {cause}."
        blockers = [Blocker("unreadable", problem, subjects=sorted(submission.hashes))]
        return Submission(submission.id, submission.assignment, {}, problems=[problem], blockers=blockers)

    def _explain_no_work(self, path: Path) -> str:
        roots = (self._uploads[id].root for id in self.ids[:3])
        problems = [problem for root in roots for problem in collect_files(root, is_code).problems]
        expected = "; ".join(
            f"{name} has {format_list(bundle.spec.files, 3)}" for name, bundle in self._bundles.items()
        )
        sentences = [f"Found no work on an assignment in {path}.", *problems[:3], f"Expected files: {expected}."]
        if len(self._bundles) > 1:
            sentences.append("If the files could be for several, name one with -a.")
        return " ".join(sentences)


def _assign_unique_ids(uploads: list[Upload]) -> dict[str, Upload]:
    """Return `uploads` by id, after numbering duplicates. Ids name files, so letter case does not distinguish them."""
    used_ids: set[str] = set()
    for upload in uploads:
        base_id, number = upload.id or "unnamed", 1
        upload.id = base_id
        while upload.id.casefold() in used_ids:
            number += 1
            upload.id = f"{base_id}~{number}"
        used_ids.add(upload.id.casefold())
    return {upload.id: upload for upload in uploads}


def _make_author(name: str, keys: list[str], *other_aliases: str) -> Author:
    stable_keys = sorted(
        {normalize_id(key) for key in keys if not key.startswith("moodle:")}
    )  # Those are per assignment.
    aliases = (
        list_spellings(name) | {key.partition(":")[2] for key in stable_keys} | set(map(normalize_id, other_aliases))
    )
    return Author(stable_keys, sorted(f"alias:{alias}" for alias in aliases))


def _merge_names(lms_names: list[str], authors: list[str]) -> list[str]:
    """Return `lms_names`, spelled as in `authors` where they occur there, followed by the other `authors`."""
    names = [
        next((author for author in authors if list_spellings(author) & list_spellings(name)), name)
        for name in lms_names
    ]
    return names + [author for author in authors if author not in names]


def _measure_size(submission: Submission) -> int:
    file_sets = [submission.files, submission.support_files, submission.attachments, submission.originals]
    file_sets += [answer.files for answer in submission.answers.values()]
    return sum(len(data) for files in file_sets for data in files.values())


def _can_allocate(size: int) -> bool:
    """The pages are never touched, so this costs neither time nor physical memory."""
    try:
        bytes(size)
    except MemoryError:
        return False
    return True
