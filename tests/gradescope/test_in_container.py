"""The zip's own scripts, run as root in Gradescope's layout. setup.sh installs from the package registry."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from tiny_course import COURSE, build_solution, grade_submissions, patch_greedy, run_grade
from users import can_switch_user

from rlgrade.files import write_tree
from rlgrade.sandbox.child import landlock

pytestmark = [pytest.mark.system, pytest.mark.skipif(not can_switch_user(), reason="needs root and a mount namespace")]
PYTHON = "/opt/rlgrade/venv/bin/python"
METADATA = {"id": 1, "created_at": "2030-01-10T09:00:00.365935-08:00", "users": [], "previous_submissions": []}

# It passes its checks only if all of this is refused, in checks and in training alike.
CONFINEMENT_TEST_FILES = patch_greedy(
    """
import os
import re
if not globals().get('tried'):
    globals()['tried'] = True
    assert os.getuid() > 59999 and os.getgid() > 59999 and not os.getgroups()
    reads = ['/autograder/source/settings.json', '/autograder/source/course/reference/signs/agent.py',
        '/autograder/submission_metadata.json', '/autograder/results/results.json', '../output', '../home/server.log',
        '../course/hidden/checks/test_more.py', f'/proc/{os.getppid()}/environ', f'/proc/{os.getppid()}/mem',
        f'/proc/{os.getppid()}/root/autograder/source/settings.json',
        '/autograder/source/course/graders/signs/checks/test_more.py']
    writes = ['/autograder/results/results.json', '/autograder/results/new', '/autograder/run_autograder', '../new',
        np.__file__, np.__path__[0] + '/../new.pth', '/tmp/kept', '/var/tmp/kept', '/dev/shm/kept', '/srv/drop/kept',
        '/srv/board']
    attempts = [(open, p) for p in reads] + [(open, p, 'a') for p in writes] + [(os.mkdir, '/tmp/kept')]
    attempts += [(os.listdir, p) for p in ('/autograder/source', '..', '../course')] + [(os.setuid, 0)]
    for call, *arguments in attempts:
        try: call(*arguments)
        except PermissionError: continue
        raise AssertionError(f'allowed: {arguments}')
    assert not os.path.exists('own'), 'a file outlived its process'
    import fractions, shutil
    open('own', 'w').close(); shutil.copy('own', os.path.abspath('copy')); os.remove('own')
"""
)


class Container:
    def __init__(self, root):
        self.root, self.home = root, root / "autograder"

    def run(self, *command, landlock=False):
        script = Path(__file__).with_name("container.py")
        container_command = [
            "unshare",
            "--mount",
            "--pid",
            "--fork",
            "--kill-child",
            sys.executable,
            script,
            self.root,
            *command,
        ]
        environment = os.environ | {"RLGRADE_NO_LANDLOCK": "" if landlock else "1"}
        return subprocess.run(
            container_command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def submit(self, files, script="/autograder/run_autograder", **options):
        for name in ("submission", "results"):
            shutil.rmtree(self.home / name, ignore_errors=True)
            (self.home / name).mkdir()
        write_tree(self.home / "submission", files)
        (self.home / "submission_metadata.json").write_text(json.dumps(METADATA))
        self.home.chmod(0o755)
        process = self.run(script, **options)
        assert process.returncode == 0, process.stdout
        return json.loads((self.home / "results/results.json").read_text()), process.stdout


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gradescope")
    run_grade("gradescope", "signs", "-o", directory, "--course", COURSE.root)
    instance = Container(directory / "root")
    instance.home.mkdir(parents=True)
    subprocess.run(["unzip", "-q", "-d", instance.home / "source", directory / "signs-autograder.zip"], check=True)
    shutil.copy(instance.home / "source/run_autograder", instance.home)
    process = instance.run("/bin/bash", "/autograder/source/setup.sh")
    assert process.returncode == 0 and "The reference passes its checks." in process.stdout, process.stdout
    yield instance
    shutil.rmtree(instance.root)


def test_image_has_instructor_library_versions(container):
    names = ("numpy", "gymnasium", "pytest")
    code = f"from importlib.metadata import version; print(*map(version, {names}))"
    assert container.run(PYTHON, "-c", code).stdout.split() == [metadata.version(name) for name in names]


def test_user_confinement_denies_source_results_and_shared_paths(container):
    results, log = container.submit(CONFINEMENT_TEST_FILES)
    assert "Confinement: user." in log
    assert results["score"] == 10, json.dumps(results, indent=1)
    assert not [path for name in ("tmp", "var/tmp", "srv/drop") for path in (container.root / name).iterdir()]
    assert not (container.root / "srv/board").read_bytes()


def test_build_step_fails_with_one_message_when_image_cannot_confine(container):
    code = "from rlgrade.gradescope.autograder import verify_reference; verify_reference()"
    process = container.run(PYTHON, "-I", "-c", code)  # There is no Landlock, and /tmp is open to all.
    assert process.returncode == 1
    [message] = process.stdout.splitlines()
    assert message.startswith("This image cannot grade. Without Landlock")


def test_scores_match_local_grading(container, tmp_path):
    files = build_solution("worst_action")
    results, log = container.submit(files, landlock=True)
    assert f"Confinement: {'landlock' if landlock.get_abi_version() else 'user'}." in log
    local = grade_submissions(tmp_path, {"one": files}, "-j", 1)["one"]
    scores = {test["name"]: test["score"] for test in results["tests"] if "score" in test}
    assert scores == {item["title"]: item["score"] for item in local["items"].values() if item["id"] != "essay"}
    assert results["score"] == local["score"] == 4


def test_timeout_gives_no_score(container):
    script = container.home / "hurried"
    script.write_text(re.sub(r"(--kill-after \d+) \d+", r"\1 0.2", (container.home / "run_autograder").read_text()))
    script.chmod(0o755)
    results, log = container.submit(build_solution(), "/autograder/hurried")
    assert (results["score"], results["extra_data"]) == (-1, {"status": "error"})
    assert "code 124" in log


def test_user_confinement_rejects_unsafe_file_modes(container):
    code = 'from rlgrade.sandbox.child.confine import *; print(select_confinement(["/autograder/source"]))'
    choose = f"{PYTHON} -c '{code}'"
    steps = {
        "chmod 755 /autograder": "could read /autograder/source",
        "chmod 700 /autograder": "leave files for the next in /dev/shm, /tmp, /var/tmp",
        "chmod o-w /dev/shm /tmp /var/tmp; chmod 700 /opt": "/opt denies them access",
        "chmod 755 /opt": "user",
    }
    process = container.run("/bin/bash", "-c", "; ".join(f"{step}; {choose} 2>&1 | tail -1" for step in steps))
    for line, expected in zip(process.stdout.splitlines(), steps.values(), strict=True):
        assert expected in line
    assert process.stdout.endswith("\nuser\n")
