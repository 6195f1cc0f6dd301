"""Identifying the assignment that a set of files is for."""

from collections.abc import Collection

from rlgrade.model.bundle import Bundle
from rlgrade.submissions.code_file import CodeFile
from rlgrade.submissions.collection import collect_files
from rlgrade.submissions.filenames import get_suffix, is_code, is_report, normalize_filename
from rlgrade.submissions.matching import DataFile, RequiredFile, select_best
from rlgrade.submissions.settings import is_small_settings_file
from rlgrade.submissions.tree import FileNode, make_directory_node
from rlgrade.submissions.writefile import extract_written_files

_NAME_WEIGHT, _TYPE_WEIGHT = 0.4, 0.1  # Having all of a skeleton's definitions has the weight 1.
_STAFF_SUFFIXES = (".txt", ".csv")  # Instructors keep such files among the submissions.


def identify_assignment(nodes: list[FileNode], bundles: Collection[Bundle]) -> str:
    """Return the name of the one of `bundles` whose files are most similar to `nodes`, or "" if there is none."""
    try:
        scores = _score_bundles(nodes, bundles)
    except MemoryError:  # Reading the submission reports it.
        return ""
    best = select_best(scores, scores.__getitem__)
    return best[0] if len(best) == 1 and scores[best[0]] else ""


def _score_bundles(nodes: list[FileNode], bundles: Collection[Bundle]) -> dict[str, float]:
    all_have_code = all(bundle.spec.code_files for bundle in bundles)
    collected = collect_files(
        make_directory_node("", nodes), is_code, None if all_have_code else is_small_settings_file
    )
    files = collected.files | extract_written_files(collected.files)
    code_files = [CodeFile(path, data) for path, data in files.items() if is_code(path)]
    data_files = [DataFile(path, files.get(path, b"")) for path in (*collected.unread, *collected.models, *files)]
    totals = {}
    for bundle in bundles:
        spec = bundle.spec
        # Runs leave settings and models everywhere, and any assignment can have a report, so code is the best evidence.
        names = spec.code_files or [name for name in spec.files if not is_report(name)] or spec.files
        candidates = code_files if spec.code_files else data_files
        required_files = [RequiredFile(bundle, name) for name in names]
        scores = [max((_score_file(required, file) for file in candidates), default=0) for required in required_files]
        totals[bundle.name] = max(scores) + sum(scores) / len(scores)
    return totals


def _score_file(required: RequiredFile, file: CodeFile | DataFile) -> float:
    """Return the evidence that `file` is `required`. Similar code outweighs any other file."""
    if required.is_program:
        is_named = normalize_filename(file.path) == normalize_filename(required.name)
        return (required.measure_similarity(file) or 0) + _NAME_WEIGHT * is_named
    is_named = required.name in required.list_closest_names(file.path)
    needs_name = is_report(required.name) or get_suffix(required.name) in _STAFF_SUFFIXES
    if not is_named and (needs_name or not required.is_candidate(file)):
        return 0
    return _NAME_WEIGHT * is_named + _TYPE_WEIGHT * (1 + (required.measure_similarity(file) or 0))
