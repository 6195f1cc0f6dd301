"""Canvas, Moodle and Gradescope downloads as those systems write them, with files as students submit them.

uploads = [SampleUpload(make_student(n), package_files(files, n)) for n in range(8)]
path = write_download(make_canvas_download(uploads), tmp_path / "submissions.zip")
"""

import csv
import io
import re
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import yaml


@dataclass(frozen=True)
class SampleStudent:
    first: str
    last: str
    number: int

    name = property(lambda self: f"{self.first} {self.last}")
    canvas = property(lambda self: str(41000 + self.number))
    moodle = property(lambda self: str(7300 + self.number))
    sid = property(lambda self: f"00{52000 + self.number}")
    login = property(lambda self: f"user{self.number}")
    email = property(lambda self: f"User{self.number}@example.edu")


@dataclass(frozen=True)
class SampleUpload:
    person: SampleStudent
    files: dict[str, bytes]
    late: bool = False
    time: str = "2026-03-01 23:30:00.000000000 -08:00"
    partners: tuple[SampleStudent, ...] = ()  # Only Gradescope records them.


_NAMES = [
    ("Plain", "Name"),
    ("Áccented", "Námé"),
    ("Same", "Namesake"),
    ("Same", "Namesake"),
    ("Two Part", "O'Hyphen-Ated"),
    ("学生", "見本"),
]


def make_student(number):
    """Return the student `number`. Numbers 2 and 3 are namesakes."""
    return SampleStudent(*(_NAMES[number] if number < len(_NAMES) else ("Sample", f"Number{number}")), number)


def make_zip(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def make_tar(files, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def prefix_paths(directory, files):
    return {f"{directory}/{name}": data for name, data in files.items()}


def write_download(files, path):
    """Write a zip, a tar.gz or a directory, as the name of `path` says."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.name.endswith((".zip", ".tar.gz")):
        path.write_bytes(make_zip(files) if path.suffix == ".zip" else make_tar(files))
        return path
    path.mkdir(exist_ok=True)
    for name, data in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return path


def _rename_code(files, pattern):
    return {re.sub(r"(\.py|\.ipynb)$", pattern, name): data for name, data in files.items()}


def _pack_on_macos(files):
    forks = {f"__MACOSX/homework/._{Path(name).name}": b"\0\5\26\7" for name in files}
    return {"homework.zip": make_zip(prefix_paths("homework", files | {".DS_Store": b"\0\0\0\1Bud1"}) | forks)}


def _pack_on_windows(files):
    saved = {n: b"\xef\xbb\xbf" + d.replace(b"\n", b"\r\n") if n.endswith(".py") else d for n, d in files.items()}
    return {"Final Version.zip": make_zip({f"work\\final\\{name}".replace("/", "\\"): d for name, d in saved.items()})}


def _pack_with_artifacts(files):
    artifacts = {
        "env/pyvenv.cfg": b"home = /usr/bin",
        "env/lib/six.py": b"x = 1",
        "model.pt": b"\x80\4",
        ".git/HEAD": b"",
    }
    stale = prefix_paths(".ipynb_checkpoints", dict.fromkeys(files, b"stale"))
    return {"project.tar.gz": make_tar(prefix_paths("./project", files | artifacts | stale))}


PACKAGINGS = [
    dict,
    _pack_on_macos,
    lambda files: _rename_code(files, r"-2\1"),
    _pack_on_windows,
    _pack_with_artifacts,
    lambda files: _rename_code(files, r" (1)\1"),
    lambda files: {"outer.zip": make_zip({"inner.tar": make_tar(files, "w")})},
    lambda files: _rename_code(files, r"\1.txt"),
]


def package_files(files, number):
    """Return `files` in the one of PACKAGINGS that `number` selects. All must get the same score."""
    return PACKAGINGS[number % len(PACKAGINGS)](files)


def make_canvas_download(uploads, anonymous=False):
    download = {}
    for upload in uploads:
        student = upload.person
        name = "" if anonymous else re.sub(r"[-' ]", "", student.last + student.first).lower() + "_"
        prefix = name + "LATE_" * upload.late + (f"anon_k{student.number}Zq9" if anonymous else student.canvas)
        for file, data in upload.files.items():
            download[f"{prefix}_{9100000 + len(download)}_{Path(file).name}"] = data
    return download


def make_moodle_download(uploads, flat=False):
    download = {}
    for upload in uploads:
        prefix = f"{upload.person.name}_{upload.person.moodle}_assignsubmission_file_"
        for file, data in upload.files.items():
            download[prefix + (Path(file).name if flat else f"/{file}")] = data
    return download


def make_gradescope_export(uploads, first_id=88000000):
    download, metadata = {}, ["---"]
    for number, upload in enumerate(uploads, first_id):
        download |= prefix_paths(f"submission_{number}", upload.files)
        people = [
            {":name": student.name, ":sid": student.sid, ":email": student.email}
            for student in (upload.person, *upload.partners)
        ]
        results = {"score": 0.0, "tests": [{"name": "first: check", "output": "line one\n:created_at: never\n"}]}
        entry = {":submitters": people, ":created_at": "TIME", ":score": 0.0, ":results": results}
        entry[":history"] = [{":created_at": "2020-01-01", ":submitters": people[:1], ":results": results}]
        text = yaml.safe_dump({f"submission_{number}": entry}, allow_unicode=True, sort_keys=False)
        metadata.append(text.replace("TIME", upload.time).rstrip())
    return prefix_paths(
        "assignment_512000_export", download | {"submission_metadata.yml": "\n".join(metadata).encode()}
    )


def _render_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode("utf-8-sig")


def make_roster(people):
    return _render_csv(
        [
            ["Name", "Student ID", "Email", "Login"],
            *([student.name, student.sid, student.email, student.login] for student in people),
        ]
    )


def make_canvas_gradebook(people, title="Homework 1 (3301)", points="15.00"):
    header = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", title, "Current Score"]
    top = [["", "", "", "", "", "Manual Posting", ""], ["    Points Possible", "", "", "", "", points, "(read only)"]]
    rows = (
        [f"{student.last}, {student.first}", student.canvas, student.sid, student.login, "Section 1", "", "81.50"]
        for student in people
    )
    return _render_csv([header, *top, *rows, ["Student, Test", "49999", "", "0f3a9c", "Section 1", "", ""]])


def make_moodle_worksheet(people, late=(), groups=None, points="15.00"):
    """`late` holds the people student were a day and two hours late, and `groups` maps each person to a team."""
    header = ["Identifier", "Full name", "Email address", "Status", *["Group"] * bool(groups), "Grade", "Maximum Grade"]
    header += ["Grade can be changed", "Last modified (submission)", "Last modified (grade)", "Feedback comments"]
    rows = []
    for student in people:
        status = "Submitted for grading" + " - 1 day 2 hours late" * (student in late)
        start = [
            f"Participant {student.moodle}",
            student.name,
            student.email,
            status,
            *([groups[student]] if groups else []),
        ]
        rows.append([*start, "", points, "Yes", "Sunday, 1 March 2026, 11:30 PM", "-", ""])
    return _render_csv([header, *rows])
