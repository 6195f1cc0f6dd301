"""Eight small checks of four functions, and a class of distinct submissions, for every tool to grade."""

import random
from pathlib import Path

from rlgrade.files import write_tree

IMPORTS = {"torch": "import torch", "tensorflow": "import tensorflow as tf", "numpy": ""}
TO_TENSOR = {"torch": "torch.tensor", "tensorflow": "tf.constant", "numpy": "np.array"}
CHECKS = [
    ("target(1.0, [0.0, 2.0], False)", 2.0),
    ("target(1.0, [0.0, 2.0], True)", 1.0),
    ("greedy([1.0, 3.0, 2.0])", 1),
    ("greedy([-5.0, -4.0, -1.0])", 2),
    ("decay(1.0)", 0.9),
    ("decay(0.1)", 0.1),
    ("squared_error([1.0, 2.0], [1.0, 4.0])", 2.0),
    ("squared_error([3.0], [0.0])", 9.0),
]
MISTAKES = [(" * (1 - done)", ""), ("argmax", "argmin"), ("max(0.1, epsilon - 0.1)", "epsilon - 0.1"), (" ** 2", "")]


def generate_submission(framework: str, number: int) -> tuple[str, int]:
    """Return the code of submission `number` in `framework`, and its score. Every third one has a mistake."""
    tensor = TO_TENSOR[framework]
    code = f"""import numpy as np
{IMPORTS[framework]}

STUDENT = {number}

def target(reward, next_values, done):
    return reward + 0.5 * max(next_values) * (1 - done)

def greedy(values):
    return int(np.argmax(values))

def decay(epsilon):
    return max(0.1, epsilon - 0.1)

def squared_error(values, targets):
    return float(sum(({tensor}(values) - {tensor}(targets)) ** 2)) / len(values)
"""
    if number % 3 != 2:
        return code, 8
    mistake_index = random.Random(number).randrange(4)
    return code.replace(*MISTAKES[mistake_index]), (7, 6, 7, 6)[mistake_index]


def write_course(directory: Path, framework: str, size: int) -> None:
    """Write the course, and a class of `size` distinct submissions in `framework`, into `directory`."""
    rubric = 'title = "Small"\nfiles = ["work.py"]\n'
    rubric += "".join(f'[[items]]\nid = "q{n}"\npoints = 1\nchecks = ["q{n}"]\n' for n in range(8))
    checks = "from rlgrade.checks import expect\n"
    checks += "".join(f"def test_q{n}(student):\n    expect(student.{c}, {v})\n" for n, (c, v) in enumerate(CHECKS))
    files = {
        "assignments/small/assignment.toml": rubric,
        "assignments/small/checks/test_work.py": checks,
        "reference/small/work.py": generate_submission(framework, 0)[0],
    }
    files |= {f"class/s{n}/work.py": generate_submission(framework, n)[0] for n in range(1, size + 1)}
    write_tree(directory, {name: text.encode() for name, text in files.items()})
