"""Emulates Gradescope's container: `container.py DIRECTORY COMMAND...`, inside namespaces of its own.

DIRECTORY becomes the root. The system and Python are there read-only, so nothing outside DIRECTORY can change.
Root has only the capabilities that Docker gives it.
As on Ubuntu 22.04, `python3` is 3.10, if this machine has one beside the Python in use.
"""

import os
import subprocess
import sys
from pathlib import Path

PYTHON = Path(sys.base_prefix).resolve()
OLDER_PYTHON = next(PYTHON.parent.glob("3.10*"), PYTHON)
DOCKER_CAPABILITIES = (
    "chown dac_override fowner fsetid kill setgid setuid setpcap setfcap net_bind_service net_raw sys_chroot mknod"
)


def mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)


def create_layout(root):
    for name in ("proc", "sys", "dev", "root", "autograder", "tmp", "var/tmp", "srv/drop", "image"):
        (root / name).mkdir(parents=True, exist_ok=True)
    for name in ("tmp", "var/tmp", "srv/drop"):
        (root / name).chmod(0o1777)
    (root / "srv/board").touch()
    (root / "srv/board").chmod(0o666)
    versioned = f"python3.{sys.version_info.minor}"
    links = {"image/python3": OLDER_PYTHON / "bin/python3", f"image/{versioned}": PYTHON / "bin" / versioned}
    links |= {name: os.readlink(f"/{name}") for name in ("bin", "sbin", "lib", "lib64") if os.path.islink(f"/{name}")}
    for name, target in links.items():
        if not (root / name).is_symlink():
            (root / name).symlink_to(target)


def enter_root(root):
    mount("--bind", root, root)
    for path in dict.fromkeys(map(Path, ("/usr", "/etc", "/sys", PYTHON, OLDER_PYTHON))):
        mount_point = root / path.relative_to("/")
        mount_point.mkdir(parents=True, exist_ok=True)
        mount("--rbind", path, mount_point)
    for line in Path("/proc/self/mounts").read_text().splitlines():
        if (target := line.split()[1]).startswith(f"{root}/"):
            mount("-o", "remount,bind,ro", target)
    mount("-t", "proc", "proc", root / "proc")
    mount("-t", "tmpfs", "-o", "mode=755", "dev", root / "dev")
    for name in ("null", "zero", "urandom"):
        (root / "dev" / name).touch()
        mount("--bind", f"/dev/{name}", root / "dev" / name)
    (root / "dev/shm").mkdir()
    mount("-t", "tmpfs", "shm", root / "dev/shm")
    os.chroot(root)
    os.chdir("/autograder")


if __name__ == "__main__":
    os.umask(0o022)
    create_layout(Path(sys.argv[1]))
    enter_root(Path(sys.argv[1]))
    prefixes = ("PIP_", "UV_", "SSL_", "RLGRADE_NO_")
    inherited = {name: value for name, value in os.environ.items() if name.startswith(prefixes) or "PROXY" in name}
    overrides = {"PATH": "/image:/usr/sbin:/usr/bin", "HOME": "/root", "UV_PYTHON_DOWNLOADS": "never"}
    capabilities = ",+".join(["--bounding-set=-all", *DOCKER_CAPABILITIES.split()])
    os.execve("/usr/bin/setpriv", ["setpriv", capabilities, "--inh-caps=-all", *sys.argv[2:]], inherited | overrides)
