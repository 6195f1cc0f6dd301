#!/usr/bin/env bash
# Usage: install.sh DIRECTORY PYTHON [EXTRA...]
# Brings the environment in DIRECTORY to the newest versions that pyproject.toml allows, and installs this checkout there.
# DIRECTORY/versions.txt lists what was chosen.
set -euo pipefail
directory=$1 python=$2
shift 2

[ -x "$directory/bin/python" ] || "$UV" venv --quiet --python "$python" "$directory"
"$UV" pip compile --quiet --python "$directory" --upgrade --only-binary :all: \
  pyproject.toml "${@/#/--extra=}" --output-file "$directory/versions.txt" >/dev/null
# The tests' own tools come second, so that they fit in with the versions under test and change none.
"$UV" pip install --quiet --python "$directory" --exact --compile-bytecode \
  --requirements "$directory/versions.txt" --editable . pip playwright pytest-xdist
