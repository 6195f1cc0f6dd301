"""Generates each check's cases once and stores them beside it, so that every submission gets the same cases."""

import base64
import inspect
import json
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rlgrade.files import compute_digest
from rlgrade.sandbox.rpc.codec import Codec

_codec = Codec()
_MIN_UNSCORED_CASES = 20


def cases[F: Callable[..., Any]](n: int = 20, **strategies: Any) -> Callable[[F], F]:
    """Run a check on `n` cases from the Hypothesis `strategies`, smallest first."""

    def decorate(check: F) -> F:
        signature = inspect.signature(check)
        fixtures = [parameter for name, parameter in signature.parameters.items() if name not in strategies]
        vars(check).update(__signature__=signature.replace(parameters=fixtures), rlgrade_cases=(n, strategies))
        return check

    return decorate


def has_cases(check: Callable[..., Any]) -> bool:
    """Return whether `check` is decorated with `cases`."""
    return "rlgrade_cases" in vars(check)


def load_cases(path: Path, checks: dict[str, Callable[..., Any]]) -> dict[str, list[bytes]]:
    """Return the encoded cases of the `checks` in `path`. Regenerate them if it or a helper beside it has changed."""
    requests = {name: vars(check)["rlgrade_cases"] for name, check in checks.items() if has_cases(check)}
    if not requests:
        return {}
    sources = [path, *sorted(file for file in path.parent.glob("*.py") if not file.name.startswith("test_"))]
    version = compute_digest(*(file.read_bytes().replace(b"\r\n", b"\n") for file in sources))
    cache_path = path.with_suffix(".cases.json")
    with suppress(OSError, ValueError, KeyError):
        stored = json.loads(cache_path.read_bytes())
        if stored["version"] == version:
            return {name: [base64.b64decode(case) for case in stored["cases"][name]] for name in requests}
    generated = {name: _generate_cases(name, *request) for name, request in requests.items()}
    texts = {name: [base64.b64encode(case).decode() for case in generated[name]] for name in generated}
    with suppress(OSError):
        cache_path.write_text(json.dumps({"version": version, "cases": texts}, indent=0) + "\n")
    return generated


def decode_case(case: bytes) -> dict[str, Any]:
    """Return the keyword arguments that `case` encodes."""
    return _codec.decode(case) if case else {}


def generate_unscored_cases(check: Callable[..., Any], scored_cases: Iterable[bytes]) -> list[bytes]:
    """Return more cases from the strategies of `check`, none of which is in `scored_cases`. They are never stored."""
    if not has_cases(check):
        return []
    count, strategies = vars(check)["rlgrade_cases"]
    excluded = set(map(_encode_values, scored_cases))
    candidates = _generate_cases(f"spare {check.__name__}", max(2 * count, _MIN_UNSCORED_CASES), strategies)
    return [case for case in candidates if _encode_values(case) not in excluded]


def _encode_values(case: bytes) -> bytes:
    """Encode the values of `case` without their names, since two checks may name the same values differently."""
    return b"".join(sorted(_codec.encode(value) for value in decode_case(case).values()))


def _generate_cases(seed_name: str, count: int, strategies: dict[str, Any]) -> list[bytes]:
    import hypothesis
    from hypothesis.strategies import fixed_dictionaries

    sizes: dict[bytes, tuple[int, float]] = {}

    @hypothesis.seed(zlib.crc32(seed_name.encode()))
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(fixed_dictionaries(strategies))
    def collect_case(case: dict[str, Any]) -> None:
        sizes[_codec.encode({key: case[key] for key in strategies})] = _measure_size(case)

    collect_case()
    return sorted(sizes, key=sizes.__getitem__)


def _measure_size(value: Any) -> tuple[int, float]:
    """Return the count of numbers in `value`, and the sum of their magnitudes."""
    if isinstance(value, list | tuple | dict):
        sizes = [_measure_size(element) for element in (value.values() if isinstance(value, dict) else value)]
        return sum(count for count, _ in sizes), sum(total for _, total in sizes)
    array = np.asarray(value)
    if array.dtype.kind in "biuf":
        return array.size, float(np.nansum(np.abs(array.astype(float))))
    return len(str(value)), 0
