"""Prints the detection and false positive rates: `cd tests && python -m similarity.measure_rates`."""

import random

from similarity.synthetic_solutions import PONG, edit_code, generate_solution, obfuscate_code

from rlgrade.course.catalogue import build_variant
from rlgrade.similarity.pairs import find_pairs, group_pairs
from rlgrade.similarity.tokens import extract_statements, tokenize_files

PROVIDED = extract_statements(PONG.bundle.provided_files)
REFERENCE = build_variant(PONG, "reference")["q_learning.py"].decode()


def measure_rates(size, class_count, group_size, copy):
    detected_count = false_count = 0
    for seed in range(class_count):
        rng = random.Random(f"class {seed} of {size} with {group_size}")
        texts = [generate_solution(rng) for _ in range(size - group_size + 1)]
        texts = [*(copy(texts[0], rng) for _ in range(group_size - 1)), *texts, REFERENCE]
        codes = [tokenize_files({"a.py": text.encode()}, PROVIDED) for text in texts]
        groups = group_pairs(find_pairs(codes, lambda first, second: False, reference_index=size))
        reported = [member for group in groups for member in group.members]
        detected_count += sum(member < group_size for member in reported)
        false_count += sum(group_size <= member < size for member in reported)
    return f"{detected_count} of {class_count * group_size} members detected, {false_count} false positives"


if __name__ == "__main__":
    for size, class_count, group_size in ((10, 50, 2), (60, 20, 2), (60, 20, 6), (60, 20, 20), (300, 5, 6)):
        print(f"{class_count} classes of {size}, each with a group of {group_size}")
        print("  obfuscated:", measure_rates(size, class_count, group_size, lambda text, rng: obfuscate_code(text)))
        print("  edited:", measure_rates(size, class_count, group_size, edit_code))
