"""`grade release`: assembling the student kit."""

import mimetypes
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from rlgrade.authoring.build import find_stale_files
from rlgrade.authoring.kit_directory import FileChange, is_kit, write_kit
from rlgrade.authoring.leaks import find_leaks
from rlgrade.authoring.requirements import describe_grader_environment, render_requirements
from rlgrade.authoring.wheel import build_kit_wheel
from rlgrade.course import Assignment
from rlgrade.errors import CommandError
from rlgrade.kit.compatibility import HANDOUT_FILE
from rlgrade.kit.contents import CONTENTS_PATH, encode_contents
from rlgrade.reports.rendering import render_page, to_data_url
from rlgrade.review.listings import get_highlight_css
from rlgrade.review.markup import MarkupRenderer
from rlgrade.submissions.filenames import get_basename
from rlgrade.submissions.python_version import format_version
from rlgrade.text import format_list

_RUNNER_SLOWDOWN = 15  # Wall seconds for each nominal second on a slow CI runner, including the referee's time.


def release_kit(assignment: Assignment, directory: Path) -> list[str]:
    """Write the kit of `assignment` to `directory`, and return the lines to print."""
    if stale_paths := find_stale_files(assignment):
        raise CommandError(f"{stale_paths[0]} is stale. Run `grade build {assignment.name}` first.")
    files = build_kit_files(assignment)
    if leaks := list(find_leaks(assignment, files)):
        raise CommandError("\n".join(leaks))
    if "handout.md" in files:
        files.setdefault(HANDOUT_FILE, _render_handout(assignment.spec.title, files))
    is_update = is_kit(directory)
    changes = write_kit(directory, assignment.name, files)
    if is_update:
        return list(_describe_update(directory, changes, assignment.spec.files))
    return [f"Wrote the kit to {directory}. Students start with its README.md."]


def build_kit_files(assignment: Assignment) -> dict[str, bytes]:
    """Return the kit of `assignment`: the filled-in student template, the public files and the engine."""
    spec = assignment.spec
    time_limits = [scenario.time_limit for scenario in spec.scenarios.values() if not scenario.only]
    environment = describe_grader_environment(spec)
    wheel = build_kit_wheel(assignment)
    template_fields = {
        "title": spec.title,
        "name": assignment.name,
        "files": ", ".join(f"`{name}`" for name in spec.files),
        "wheel": wheel.path,
        "memory": f"{spec.memory_mb:,}",
        "seconds": f"{max(time_limits, default=120):g}",
        "packages": "\n".join(render_requirements(spec, environment)),
        "python": format_version(environment.python),
        "minutes": str(15 + round(sum(time_limits) / 60 * _RUNNER_SLOWDOWN)),
    }
    template_files = {}
    for path in assignment.template_dir.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            data = path.read_bytes()
            for name, value in template_fields.items():
                data = data.replace(b"{{%s}}" % name.encode(), value.encode())
            template_files[path.relative_to(assignment.template_dir).as_posix()] = data
    engine_files = {wheel.path: wheel.data, CONTENTS_PATH: encode_contents(assignment.bundle, environment)}
    return template_files | assignment.public_files | engine_files


def _render_handout(title: str, files: Mapping[str, bytes]) -> bytes:
    """Return the handout.md in `files` as one HTML page that embeds its images, so that it works offline."""
    images = {}
    for name, data in files.items():
        media_type = mimetypes.guess_type(name)[0] or ""
        if media_type.startswith("image/"):
            images[get_basename(name)] = to_data_url(data, media_type)
    markdown = files["handout.md"].decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    body = MarkupRenderer(images).render_markdown(markdown)
    template = Path(__file__).with_name("handout.html")
    return render_page(template, title=title, body=body, highlight_css=get_highlight_css()).encode()


def _describe_update(directory: Path, changes: dict[str, FileChange], student_files: Collection[str]) -> Iterator[str]:
    written_names = [name for name, change in changes.items() if change != "Kept"]
    for name in written_names:
        yield f"{changes[name]} {name}" + (", which students edit" if name in student_files else "")
    if kept_names := sorted(changes.keys() - written_names):
        yield f"Kept these files, which are not part of the release: {format_list(kept_names, 20)}."
    if any(name in student_files for name in written_names):
        yield "Students who have started must merge the changes to the files that they edit, so tell them."
    if any(name.endswith(".whl") for name in written_names):
        yield "Students must run `pip install --upgrade -r requirements.txt` again, to get the new engine."
    if not written_names:
        yield f"The kit in {directory} is up to date."
    elif (directory / ".git").exists():
        yield f"Updated the kit in {directory}. Review it with `git diff`, then commit and push."
    else:
        yield f"Updated the kit in {directory}."
