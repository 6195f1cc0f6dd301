"""One training run on a local environment, as a student would start it."""

import importlib
import json
import runpy
import sys

from benchmarks.loading import skip_experiments

files, entry, args, argv = json.loads(sys.argv[1])
sys.path.insert(0, ".")
module, _, function = entry.partition(":")
if function:
    skip_experiments(files)
    getattr(importlib.import_module(module), function)(**args)
else:
    sys.argv = [entry, *argv]
    runpy.run_path(entry, run_name="__main__")
