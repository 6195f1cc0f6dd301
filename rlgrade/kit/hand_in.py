"""Packs a student's work into submission.zip."""

import zipfile
from hashlib import sha256
from pathlib import Path, PurePosixPath

from rlgrade.files import compute_digest
from rlgrade.model.grading import GradedSubmission
from rlgrade.model.job_results import GRADED_RUN, RunResult
from rlgrade.model.submission import KitRecord, Submission
from rlgrade.submissions.kit_files import KIT_VERSION_FILE, encode_version_file

ARCHIVE_FILE = "submission.zip"


def list_packed_files(submission: Submission, kit: Path) -> list[str]:
    """Return the files in `kit` that `submission` uses. A file read from an archive is represented by the archive."""
    used_paths = map(PurePosixPath, {*submission.program, *submission.attachments, *submission.hashes})
    names = {
        str(path) for used_path in used_paths for path in (used_path, *used_path.parents) if (kit / path).is_file()
    }
    return sorted(names - {ARCHIVE_FILE})


def _list_assembled_files(graded: GradedSubmission, packed_names: list[str]) -> list[str]:
    """Return the required files that are in none of `packed_names`, such as a model zipped from a directory."""
    files, hashes = graded.submission.files, {graded.submission.hashes.get(name) for name in packed_names}
    names = [name for name in graded.options.bundle.spec.other_files if name in files and name not in packed_names]
    return [name for name in names if sha256(files[name]).hexdigest() not in hashes]


def _build_record(graded: GradedSubmission, versions: dict[str, str]) -> KitRecord:
    checks = graded.job_results.check_results
    runs = [
        (run_id.scenario, run)
        for run_id, run in graded.job_results.runs.items()
        if run_id.kind == GRADED_RUN and isinstance(run, RunResult)
    ]
    failed_runs = [(scenario, run) for scenario, run in runs if run.exit_reason in ("crashed", "todo")]
    locations = [check.error_location for check in checks]
    locations += [run.failure.location for _, run in failed_runs if run.failure]
    return KitRecord(
        code_hash=compute_digest(graded.submission.program),
        versions=versions,
        passed_checks=[check.name for check in checks if check.status == "passed"],
        completed_scenarios=sorted(dict(runs).keys() - dict(failed_runs).keys()),
        error_locations=sorted({str(location) for location in locations if location}),
    )


def pack_submission(graded: GradedSubmission, kit: Path, versions: dict[str, str]) -> list[str]:
    """Write the work in `graded` to the archive in `kit`, and return the lines to print.

    The archive also records the results, and the `versions` of the libraries that gave them.
    """
    submission, spec = graded.submission, graded.options.bundle.spec
    names = list_packed_files(submission, kit)
    assembled_names = _list_assembled_files(graded, names)
    with zipfile.ZipFile(kit / ARCHIVE_FILE, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name in names:
            archive.write(kit / name, name)
        for name in assembled_names:
            archive.writestr(name, submission.files[name])
        record = _build_record(graded, versions)
        archive.writestr(KIT_VERSION_FILE, encode_version_file(graded.options.bundle.kit_version, record))
    lines = ["", f"Packed {', '.join([*names, *assembled_names]) or 'nothing'}."]
    for item in spec.items:
        if (item.manual or item.fallback is not None) and item.id not in submission.answers:
            lines.append(f"No answer was found for: {item.title or item.id}.")
    return [*lines, f"Submit {kit / ARCHIVE_FILE}"]
