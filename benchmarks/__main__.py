"""`python -m benchmarks [NAME ...]` compares rlgrade with its alternatives. Run it on an idle Linux machine."""

import sys

from benchmarks import classes, load, telemetry, throughput, training
from benchmarks.timing import CORE_COUNT
from rlgrade.jobs.machine import get_cpu_type
from rlgrade.sandbox.host.scratch import open_scratch_directory

BENCHMARKS = {
    "class": classes.measure_class_grading,
    "vitals": telemetry.measure_telemetry_overhead,
    "peers": throughput.measure_peers,
    "assignments": throughput.measure_assignments,
    "referee": training.measure_referee_overhead,
    "load": load.measure_load,
    "regrading": throughput.measure_regrading,
    "kit": throughput.measure_kit,
    "start-up": throughput.measure_startup,
    "scale": throughput.measure_scaling,
    "demo": training.measure_demo,
}

if unknown_names := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"There is no benchmark {min(unknown_names)}. Choose from: {', '.join(BENCHMARKS)}.")
print(f"{CORE_COUNT} cores, {get_cpu_type()}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n{name}: {BENCHMARKS[name].__doc__}")
    with open_scratch_directory() as directory:
        for line in BENCHMARKS[name](directory):
            print(f"  {line}", flush=True)
