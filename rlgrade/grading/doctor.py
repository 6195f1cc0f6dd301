"""`grade doctor`: testing whether this machine can grade."""

import sys

from rlgrade.course import Course
from rlgrade.errors import CommandError
from rlgrade.jobs.machine import get_cpu_type, get_versions, list_libraries
from rlgrade.packages import format_install_command, list_missing_packages
from rlgrade.sandbox.child import landlock
from rlgrade.sandbox.host.self_test import verify_confinement
from rlgrade.store.directory import LogFunction


def check_machine(course: Course, log: LogFunction) -> bool:
    """Pass a description of this machine and of `course` to `log`, and return whether a sandbox is available."""
    specs = course.load_specs(log)
    libraries = get_versions(library for spec in specs.values() for library in list_libraries(spec))
    log(f"Course       {course.root}")
    log(f"Secret       {course.secret_path}" + ("" if course.secret_path.exists() else " (made on first use)"))
    log(f"Machine      {sys.platform}, {get_cpu_type()}")
    log(f"Libraries    {', '.join(f'{name} {version}' for name, version in libraries.items())}")
    for name, spec in specs.items():
        missing = list_missing_packages(spec.packages)
        log(f"Assignment   {name}: " + (f"needs {format_install_command(missing)}" if missing else "ready"))
    private_file = next(course.root.glob("assignments/*/assignment.toml"), None)
    try:
        confinement = verify_confinement([str(course.root)], private_file)
    except CommandError as error:
        log(f"Confinement  none. {error}")
        return False
    method = (
        f"Landlock (ABI {landlock.get_abi_version()})" if confinement == "landlock" else "a user id for each process"
    )
    log(f"Confinement  {method} and seccomp. A test process could not read the course.")
    return True
