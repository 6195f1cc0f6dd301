#!/usr/bin/env bash
# Gradescope runs this once, as root, while it builds the image.
set -euo pipefail
umask 022
cd /autograder/source
chmod 700 /autograder

# The image's own Python may be too old, so it only fetches uv, which finds or fetches the one that we need.
# Student code runs as other users, so all of it goes where they can read it.
python3 -m pip --version || { apt-get update && apt-get install -y python3-pip; }
python3 -m pip install --no-cache-dir --target /opt/rlgrade/uv 'uv>=0.8'
export UV_PYTHON_INSTALL_DIR=/opt/rlgrade/python UV_NO_CACHE=1
/opt/rlgrade/uv/bin/uv venv --python {{python}} /opt/rlgrade/venv
python=/opt/rlgrade/venv/bin/python
/opt/rlgrade/uv/bin/uv pip install --python $python --torch-backend cpu -r requirements.txt -c constraints.txt
chmod -R o+rX /opt/rlgrade

# The build fails here unless the reference passes its checks, confined as a submission will be.
# This also fills the caches of bytecode and fonts. Later steps of the build need the shared paths open again.
bash close_shared_paths > /opt/rlgrade/shared_paths
trap 'xargs --null --no-run-if-empty chmod o+w < /opt/rlgrade/shared_paths' EXIT
$python -I -c 'from rlgrade.gradescope.autograder import verify_reference; verify_reference()'
