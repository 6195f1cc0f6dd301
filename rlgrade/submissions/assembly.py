"""Building a `Submission` from the files of one student."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import count, islice

from rlgrade.model.blockers import Blocker
from rlgrade.model.bundle import Bundle
from rlgrade.model.submission import Submission
from rlgrade.source import CONFIG_SUFFIXES
from rlgrade.submissions.answers import NotebookPair, collect_answers, find_author_names
from rlgrade.submissions.code_file import CodeFile, get_skeleton
from rlgrade.submissions.collection import CollectedFiles, collect_files
from rlgrade.submissions.dead_code import find_overridden_definitions, find_removed_magics
from rlgrade.submissions.filenames import (
    canonicalize_filename,
    get_basename,
    is_artifact,
    is_attachment,
    is_code,
    is_dotenv,
    is_report,
    is_settings_file,
    normalize_filename,
)
from rlgrade.submissions.kit_files import (
    HAND_IN_ARCHIVE,
    KIT_VERSION_FILE,
    attach_kit_record,
    find_kit_version,
    is_check_file,
    is_edited,
    is_kit_file,
    is_like_kit_file,
    is_version_file,
    normalize_content,
)
from rlgrade.submissions.matching import RequiredFile
from rlgrade.submissions.missing_work import MissingWorkFinder
from rlgrade.submissions.python_version import find_python_blockers
from rlgrade.submissions.selection import STARTUP_HOOKS, FileSelection, select_files
from rlgrade.submissions.settings import (
    MAX_SETTINGS_FILE_BYTES,
    MAX_TOTAL_SETTINGS_BYTES,
    find_encoding_problems,
    is_small_settings_file,
    select_settings,
)
from rlgrade.submissions.static_flags import find_static_flags
from rlgrade.submissions.tree import FileNode
from rlgrade.submissions.writefile import extract_written_files, find_source_path
from rlgrade.text import format_list, sanitize_text

MAX_LISTED_FILES, MAX_ORIGINALS = 200, 100
_MAX_RENAMED_FILES = _MAX_ADDED_NOTEBOOKS = 8


def assemble_submission(id: str, bundle: Bundle, root: FileNode) -> Submission:
    """Read the files under `root` as the submission `id` to `bundle`. Any exception becomes a blocker."""
    try:
        collected = _collect_files(bundle, root)
        return attach_kit_record(_SubmissionBuilder(bundle, collected).build_submission(id), collected.files)
    except Exception as error:
        detail = f"rlgrade failed while reading these files ({sanitize_text(repr(error), 200)})."
        return Submission(id=id, assignment=bundle.name, files={}, blockers=[Blocker("unreadable", detail)])


def _collect_files(bundle: Bundle, root: FileNode) -> CollectedFiles:
    names = set(map(canonicalize_filename, bundle.spec.student_file_names))

    def is_requested(name: str) -> bool:
        return is_code(name) or is_attachment(name) or is_version_file(name) or canonicalize_filename(name) in names

    return collect_files(root, is_requested, is_small_settings_file, partial(_find_renamed_files, bundle))


def _find_renamed_files(bundle: Bundle, paths: list[str]) -> Iterator[str]:
    """Yield those of `paths` that are worth reading because no file has the name of a required one of their type."""
    for name in bundle.spec.other_files:
        required = RequiredFile(bundle, name)
        if not any(name in required.list_closest_names(path) for path in paths):
            yield from islice(filter(required.has_same_type, paths), _MAX_RENAMED_FILES)


class _SubmissionBuilder:
    """Assigns each file a role on construction: selected, settings, reviewed, part of the kit, or unused."""

    def __init__(self, bundle: Bundle, collected: CollectedFiles) -> None:
        self._bundle, self._collected = bundle, collected
        self._submitted = collected.files
        self._files = collected.files | extract_written_files(collected.files)
        self._selection = select_files(bundle, self._files)
        hand_in = f"{self._selection.root}{HAND_IN_ARCHIVE}/"
        if self._selection.has_work and hand_in + KIT_VERSION_FILE in self._files:  # The kit's copy may be stale.
            self._files = {path: data for path, data in self._files.items() if not path.startswith(hand_in)}
            self._submitted = {path: data for path, data in self._submitted.items() if path in self._files}
            self._selection = select_files(bundle, self._files)

        selected = list(self._selection.paths.values())
        spare = {
            path: data
            for path, data in self._files.items()
            if not (path in selected or is_kit_file(bundle, path, data))
        }
        select_settings(bundle, self._selection, spare)
        spare_paths = [path for path in spare if path in self._submitted]
        self._attachment_paths = self._list_attachment_paths(spare_paths)
        self._notebooks = self._list_answer_notebooks(spare_paths)
        notebook_paths = [pair.notebook.path for pair in self._notebooks]
        self._reviewed_paths = self._attachment_paths + [path for path in notebook_paths if path in spare]
        used = [*selected, *self._selection.settings_paths.values(), *self._reviewed_paths]
        self._used_paths = dict.fromkeys(find_source_path(path, self._submitted) for path in used)
        unused = (path for path in spare_paths if path not in self._used_paths)
        self._unused_paths = [path for path in unused if get_basename(path) not in STARTUP_HOOKS]
        self._unused_paths += (path for path in collected.unread if not is_kit_file(bundle, path))
        self._unused_written_paths = [path for path in spare if path not in self._submitted and path not in used]

    def build_submission(self, id: str) -> Submission:
        bundle, selection, collected = self._bundle, self._selection, self._collected
        attachments = _key_by_name({path: self._submitted[path] for path in self._attachment_paths})
        answers, length_flags = collect_answers(bundle.spec, self._notebooks, attachments)
        overridden = find_overridden_definitions(bundle, selection)
        removed_magics = find_removed_magics(bundle, selection)
        encoding_problems = find_encoding_problems(selection.other_paths | selection.settings_paths, self._files)

        is_empty = not (self._submitted or collected.unread or collected.rejected or collected.models)
        problems = ["No files were submitted."] if is_empty else []
        problems += collected.problems + selection.problems
        problems += (error for code in selection.code.values() for error in code.syntax_errors)
        problems += [blocker.detail for blocker in overridden] + encoding_problems

        unused = self._unused_paths + self._unused_written_paths
        finder = MissingWorkFinder(
            bundle, selection, replace(collected, files=self._files), unused, self._reviewed_paths
        )
        blockers = [*selection.blockers, *finder.find_blockers(answers), *find_python_blockers(bundle, selection.code)]
        blockers += [*overridden, *self._find_duplicate_blockers()]
        if encoding_problems:
            blockers.append(Blocker("encoding", " ".join(encoding_problems)))

        programs = ((code, get_skeleton(bundle, name)) for name, code in selection.required.items())
        notebooks = (pair for pair in self._notebooks if not pair.notebook.read_error)
        return Submission(
            id=id,
            assignment=bundle.name,
            files=self._get_sandbox_files() if selection.has_work else {},
            support_files=self._get_support_files(),
            missing_files=_list_missing_files(bundle, selection),
            names=find_author_names(bundle.spec, programs),
            hashes={path: hashlib.sha256(self._submitted[path]).hexdigest() for path in self._used_paths},
            attachments=attachments,
            answers=answers,
            originals=dict(islice(self._iter_originals(), MAX_ORIGINALS)),
            answer_notebooks={pair.notebook.path: pair.skeleton.path for pair in notebooks},
            notes=[*self._iter_notes(), *(f"Skipped {magic.location}: {magic.cause}." for magic in removed_magics)],
            problems=problems,
            blockers=blockers,
            skipped=removed_magics,
            flags=find_static_flags(bundle, selection, self._submitted) + length_flags,
        )

    def _list_attachment_paths(self, spare_paths: list[str]) -> list[str]:
        """Return the reports and figures among `spare_paths`, and the required ones that were edited."""
        files = self._submitted
        paths = [path for path in spare_paths if is_attachment(path) and not is_artifact(path) and files[path].strip()]
        paths = [path for path in paths if not is_like_kit_file(self._bundle, path, files[path])]
        for name, path in self._selection.other_paths.items():
            if is_attachment(name) and path in files and is_edited(self._bundle, name, files[path]):
                paths.append(path)
        return paths

    def _list_answer_notebooks(self, spare_paths: list[str]) -> list[NotebookPair]:
        """Return the notebooks that a reviewer reads: the required ones, or else those among `spare_paths`."""
        if not any(item.manual for item in self._bundle.spec.items):
            return []
        if required := {name: code for name, code in self._selection.required.items() if code.is_notebook}:
            return [NotebookPair(code, get_skeleton(self._bundle, name)) for name, code in required.items()]
        paths = [path for path in spare_paths if normalize_filename(path).endswith(".ipynb")][:_MAX_ADDED_NOTEBOOKS]
        notebooks = (CodeFile(path, self._submitted[path]) for path in paths)
        return [NotebookPair(code, CodeFile("none.py", b"")) for code in notebooks if not code.read_error]

    def _get_sandbox_files(self) -> dict[str, bytes]:
        files = {name: code.to_bytes(name) for name, code in self._selection.code.items()}
        files |= {name: self._files[path] for name, path in self._selection.data_paths.items()}
        others = self._selection.other_paths.items()
        return files | {name: normalize_content(name, self._files[path]) for name, path in others}

    def _get_support_files(self) -> dict[str, bytes]:
        """Return the settings files, and the cells of each notebook that replaces a script, to be run as a notebook."""
        files = {}
        for name, code in self._selection.code.items():
            if name.endswith(".py") and code.is_notebook and self._selection.required:
                files[f"{name}.ipynb"] = code.to_bytes(f"{name}.ipynb")
        return files | {name: self._files[path] for name, path in self._selection.settings_paths.items()}

    def _iter_originals(self) -> Iterator[tuple[str, bytes]]:
        """Yield the files that the student wrote or edited and that are not stored elsewhere, used ones first."""
        bundle, selection = self._bundle, self._selection
        stored = {*self._attachment_paths, *selection.data_paths.values()}
        stored.update(path for path in selection.other_paths.values() if not is_settings_file(path))
        course_lines = {tuple(data.splitlines()) for data in (*bundle.files.values(), *bundle.template.values())}
        for path in dict.fromkeys([*self._used_paths, *self._submitted]):
            if path in stored or is_dotenv(path) or is_check_file(bundle, path):
                continue
            data = self._submitted[path]
            is_edited_code = is_code(path) and tuple(data.splitlines()) not in course_lines
            if path in self._used_paths or is_edited_code or not is_kit_file(bundle, path, data):
                yield path, data

    def _iter_notes(self) -> Iterator[str]:
        yield from self._selection.notes
        too_large = [path for path in self._collected.unread if normalize_filename(path).endswith(CONFIG_SUFFIXES)]
        if omitted := self._selection.omitted_settings + too_large:
            limits = f"{MAX_SETTINGS_FILE_BYTES // 1000} kB each, and {MAX_TOTAL_SETTINGS_BYTES // 1000} kB in all"
            yield f"The code cannot read {format_list(omitted)}: settings files are limited to {limits}."
        if unused := self._unused_paths + self._collected.models:
            yield f"Not used: {format_list(unused, MAX_LISTED_FILES)}."
        version, current_version = find_kit_version(self._submitted), self._bundle.kit_version
        if not current_version.startswith(version):
            yield f"This work was done in kit {version}, and graded with the current one, {current_version}."
        for path, copies in self._collected.duplicates.items():
            yield f"There are different files named {path}. The earlier ones are listed as {format_list(copies)}."

    def _find_duplicate_blockers(self) -> Iterator[Blocker]:
        for path, copies in self._collected.duplicates.items():
            if not self._used_paths.keys().isdisjoint([path, *copies]):
                detail = f"There are {len(copies) + 1} different versions of {path} under that name. Keep only one."
                yield Blocker("versions", detail, subjects=[path, *copies])


def _list_missing_files(bundle: Bundle, selection: FileSelection) -> list[str]:
    """Return the absent files that every run needs: not reports, nor files that only some scenarios require."""
    scenario_files = {name for scenario in bundle.spec.scenarios.values() for name in scenario.required_files}
    absent = (name for name in bundle.spec.other_files if name not in selection.other_paths)
    return [name for name in absent if name not in scenario_files and not is_report(name)]


def _key_by_name(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the distinct contents of `files` under unique basenames."""
    by_name: dict[str, bytes] = {}
    for path, data in files.items():
        if data not in by_name.values():
            stem, _, suffix = get_basename(path).rpartition(".")
            names = (f"{stem}-{number}.{suffix}" if number > 1 else get_basename(path) for number in count(1))
            by_name[next(name for name in names if name not in by_name)] = data
    return by_name
