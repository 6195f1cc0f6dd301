"""Blockers for work that appears to be missing while some unused file might contain it."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rlgrade.model.blockers import Blocker
from rlgrade.model.bundle import Bundle
from rlgrade.model.submission import Answer
from rlgrade.source import CONFLICT_MARKER_PATTERN
from rlgrade.submissions.code_file import LFS_POINTER, CodeFile, EditProgress, get_skeleton, is_notebook
from rlgrade.submissions.collection import CollectedFiles
from rlgrade.submissions.filenames import (
    FIGURE_SUFFIXES,
    MODEL_SUFFIXES,
    get_suffix,
    is_artifact,
    is_attachment,
    is_code,
    is_settings_file,
    normalize_filename,
)
from rlgrade.submissions.kit_files import is_edited, normalize_content
from rlgrade.submissions.matching import MAX_COMPARED_FILES, RequiredFile
from rlgrade.submissions.protected import is_same_tree
from rlgrade.submissions.selection import FileSelection
from rlgrade.text import format_list

_CODE_OR_LINK = re.compile(rb"\bdef\b|https?://")
_ANSWERS_NAME = "answers.ipynb"  # Written answers are searched for as if they were this file.


@dataclass(frozen=True)
class MissingWorkFinder:
    """The files of one submission to `bundle`, by how they were used."""

    bundle: Bundle
    selection: FileSelection
    collected: CollectedFiles  # Its `files` include those that notebooks write.
    unused_paths: list[str]
    reviewed_paths: list[str]  # The files that only a reviewer reads.

    def find_blockers(self, answers: Mapping[str, Answer]) -> Iterator[Blocker]:
        """Yield the reasons why staff must look at the files. `answers` holds the written answers by item id."""
        spec, selection, files = self.bundle.spec, self.selection, self.collected.files
        yield from self._find_unusable_files()
        spare_paths = [*self.unused_paths, *self.reviewed_paths]
        for name in spec.other_files:
            paths = self._find_alternatives(name, [*spare_paths, *self.collected.models])
            yield from _make_blocker(f"The work in {name} seems to be missing.", [name], paths)
        if not (spare_paths or self.collected.rejected):
            return

        unfinished = [name for name in spec.code_files if not self._is_started(name)]
        unanswered = [item.title or item.id for item in spec.items if item.manual and item.id not in answers]
        yield from self._check_rejected_files(is_work_missing=bool(unfinished or unanswered))
        if unfinished:
            summary = f"The work in {format_list(unfinished)} seems to be missing."
        elif unanswered:
            summary = f"No answer was found for: {format_list(unanswered)}."
            spare_paths = [path for path in self.unused_paths if get_suffix(path) != ".py"]
        else:
            return
        missing = [RequiredFile(self.bundle, name) for name in unfinished or [_ANSWERS_NAME]]
        paths = [path for path in spare_paths if any(self._may_contain(required, path) for required in missing)]
        known = [*selection.code.values(), *(get_skeleton(self.bundle, name) for name in spec.code_files)]
        code_paths = [path for path in paths if is_code(path) or is_notebook(path, files.get(path, b""))]
        for path in code_paths[:MAX_COMPARED_FILES]:  # The rest are assumed to contain work.
            code = CodeFile(path, files[path])
            if code.read_error:
                yield Blocker("unreadable", f"Could not use {path}: {code.read_error}.", subjects=[path])
            if code.read_error or any(map(code.has_same_content, known)):
                paths.remove(path)
        yield from _make_blocker(summary, unfinished, paths)

    def _find_alternatives(self, name: str, paths: list[str]) -> list[str]:
        """Return those of `paths` that might be the required file `name`, which is not code, if it is missing."""
        if selected := self.selection.other_paths.get(name):
            # Beside code, an unedited starter may be sufficient.
            if self.bundle.spec.code_files or is_edited(self.bundle, name, self.collected.files[selected]):
                return []
            paths = [path for path in paths if get_suffix(path) == get_suffix(name)]
        required = RequiredFile(self.bundle, name)
        paths = [path for path in paths if self._may_contain(required, path)]
        return sorted(
            paths, key=lambda path: (name not in required.list_closest_names(path), not required.has_same_type(path))
        )

    def _may_contain(self, required: RequiredFile, path: str) -> bool:
        """Return whether the file at `path` might be `required` in another format, or a link to it."""
        name, suffix, data = required.name, get_suffix(path), self.collected.files.get(path)
        if path in self.selection.rejected_paths:  # That is a blocker already.
            return False
        if data is not None and not (data.strip() and is_edited(self.bundle, name, data)):
            return False
        if suffix in MODEL_SUFFIXES:
            return get_suffix(name) in MODEL_SUFFIXES
        is_same_stem = normalize_filename(path).partition(".")[0] == normalize_filename(name).partition(".")[0]
        if is_same_stem or required.has_same_type(path):
            return True
        if is_artifact(path) or suffix in FIGURE_SUFFIXES:
            return False
        if data is None:
            return True
        if is_code(path) or is_notebook(path, data):
            return is_code(name)
        if is_settings_file(path) and not is_attachment(path):
            return False
        has_reviewer = any(item.manual or item.fallback is not None for item in self.bundle.spec.items)
        if is_code(name) and not (has_reviewer and path in self.reviewed_paths):  # No one would ever open it.
            return True
        return suffix != ".pdf" and bool(_CODE_OR_LINK.search(data))

    def _is_started(self, name: str) -> bool:
        """Return whether the program `name` was recognized, and has an edit beyond the likes of an author's name."""
        code, skeleton = self.selection.required.get(name), get_skeleton(self.bundle, name)
        if not code or name in self.selection.guessed_names:
            return False
        progress = code.measure_progress(skeleton)
        if progress != EditProgress.STUBS_REMAIN:
            return progress == EditProgress.IMPLEMENTED
        # Some students write their code above a stub, or comment the stub out.
        stubs = [node for node in skeleton.nodes if "NotImplementedError" in ast.dump(node)]
        return not all(any(is_same_tree(stub, node) for node in code.nodes) for stub in stubs)

    def _find_unusable_files(self) -> Iterator[Blocker]:
        for name, path in (self.selection.data_paths | self.selection.other_paths).items():
            data = self.collected.files[path]
            if data.startswith(LFS_POINTER):
                yield Blocker("unreadable", f"{path} is a Git LFS pointer, and not {name} itself.", subjects=[path])
            elif name in self.selection.other_paths and is_settings_file(name):
                text = normalize_content(name, data).decode(errors="replace")
                if CONFLICT_MARKER_PATTERN.search(text):
                    yield Blocker("unreadable", f"{path} has the markers of a merge conflict.", subjects=[path])

    def _check_rejected_files(self, is_work_missing: bool) -> Iterator[Blocker]:
        """Yield a blocker if a file that could not be read might be one that is missing."""
        spec, selection = self.bundle.spec, self.selection
        rejected = [path for paths in self.collected.rejected.values() for path in paths]
        absent_data = {normalize_filename(name) for name in spec.data if name not in selection.data_paths}
        absent_types = {get_suffix(name) for name in spec.other_files if name not in selection.other_paths}
        may_be_data = any(
            normalize_filename(path) in absent_data or get_suffix(path) in absent_types for path in rejected
        )
        may_be_work = (is_work_missing or absent_types) and not all(map(is_artifact, rejected))
        if may_be_data or may_be_work:
            yield Blocker("unreadable", " ".join(self.collected.problems), subjects=rejected)


def _make_blocker(summary: str, names: list[str], paths: list[str]) -> Iterator[Blocker]:
    if paths:
        yield Blocker("unused", f"{summary} It might be in {format_list(paths)}.", subjects=names + paths)
