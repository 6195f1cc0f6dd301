"""Running a command as another user, although Python or the checkout may be inside root's private home directory.

As a script: `users.py UID COMMAND...`, in a new mount namespace, where private directories are replaced by public
ones that contain only Python and the checkout. Nothing outside that namespace changes.
"""

import os
import subprocess
import sys
from pathlib import Path

NOBODY = 65534


def build_user_command(uid, command):
    """Return a command that runs `command` as the user `uid`."""
    return ["unshare", "--mount", sys.executable, __file__, str(uid), *command]


def can_switch_user():
    """Return whether this process may create the mount namespace that `build_user_command` needs."""
    return os.geteuid() == 0 and subprocess.run(["unshare", "--mount", "true"], check=False).returncode == 0


if __name__ == "__main__":
    required_paths = {Path(path) for path in (sys.base_prefix, sys.prefix, Path(__file__).parents[1].absolute())}
    required_paths |= {path.resolve() for path in required_paths}  # Python may be reached through a link.
    descriptors = {path: os.open(path, os.O_PATH) for path in sorted(required_paths)}
    for path, descriptor in descriptors.items():
        if unsearchable := [parent for parent in path.parents if parent.exists() and not parent.stat().st_mode & 1]:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "open", unsearchable[-1]], check=True)
        if not path.exists():
            path.mkdir(parents=True)
            subprocess.run(["mount", "-c", "--bind", f"/proc/{os.getpid()}/fd/{descriptor}", path], check=True)
    if not os.stat(os.devnull).st_mode & 2:  # Some images close it to other users, which breaks `subprocess`.
        script = "mount -t tmpfs open /mnt && mknod -m 666 /mnt/null c 1 3 && mount --bind /mnt/null /dev/null"
        subprocess.run(["sh", "-c", f"{script} && umount /mnt"], check=True)
    os.setgroups([])
    os.setgid(int(sys.argv[1]))
    os.setuid(int(sys.argv[1]))
    os.execv(sys.argv[2], sys.argv[2:])
