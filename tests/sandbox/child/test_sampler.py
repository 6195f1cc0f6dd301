"""Attributing samples to lines."""

import threading
import time

import pytest

from rlgrade.sandbox.child.compiler import StatementCompiler
from rlgrade.sandbox.child.sampler import StackSampler


@pytest.mark.parametrize(
    "loop",
    [
        "for n in values:\n        if n:\n            x = n * n\n        n = 0",
        "for n in values:\n        if n:\n            x = n * n",
        "while True:\n        if not values:\n            break\n        x = 1",
    ],
)
def test_sample_in_loop_without_calls_is_charged_to_loop_header(tmp_path, loop):
    (tmp_path / "a.py").write_text(f"def spin(values):\n    {loop}\n")
    compiler, namespace, values, samplers = StatementCompiler(tmp_path, ["a.py"], ["a.py"]), {}, [1] * 5_000_000, []
    exec(compiler.get_statements("a.py")[0].code, namespace)

    def spin():
        samplers.append(StackSampler(compiler))
        namespace["spin"](values)

    thread = threading.Thread(target=spin, daemon=True)
    thread.start()
    try:
        lines = []
        while lines in ([], [1]) and thread.is_alive():
            time.sleep(0.001)
            lines = [location.line for sampler in samplers for location, _ in sampler._take_sample()]
        assert lines == [2]
    finally:
        values.clear()
        thread.join()
