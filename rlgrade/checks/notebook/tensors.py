"""PyTorch for checks, which must not import it.

A TensorProxy is computed and compared in the grader's process, with NumPy. It creates the real tensor in the student's
process lazily: when it is passed to their code, or for an operation that NumPy lacks, such as taking a gradient.
"""

import operator
from collections.abc import Callable
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlgrade.checks.comparison import numbers
from rlgrade.checks.notebook.objects import import_remote_module
from rlgrade.sandbox.host.remote_object import RemoteObject


def _compute_softmax(values: Any, axis: int = -1) -> Any:
    exponentials = np.exp(values - values.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


_SAME_NAMES = "abs all any argmax argmin exp isclose isfinite isinf isnan log mean sqrt square squeeze sum"
# Each is both a function of torch and a method of its tensors.
_OPERATIONS: dict[str, Callable[..., Any]] = {name: getattr(np, name) for name in _SAME_NAMES.split()}
_OPERATIONS |= {"clone": np.copy, "detach": np.asarray, "flatten": np.ravel, "softmax": _compute_softmax}
_OPERATIONS |= {"zeros_like": np.zeros_like, "ones_like": np.ones_like, "full_like": np.full_like}
_OPERATIONS |= {"unsqueeze": np.expand_dims, "clamp": np.clip, "pow": np.power}
_OPERATIONS |= dict.fromkeys(("view", "reshape"), lambda values, *shape: np.reshape(values, np.hstack(shape)))
# With further arguments, these differ from NumPy's.
_REDUCTIONS: dict[str, Callable[..., Any]] = {"max": np.max, "min": np.min, "norm": np.linalg.norm}
_REDUCTIONS |= {"std": partial(np.std, ddof=1)}
_CASTS = {"float": np.float32, "double": np.float64, "long": np.int64}
_COMPARISONS: dict[str, Callable[..., Any]] = {"allclose": np.allclose, "equal": np.array_equal}
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("tensor", "as_tensor", "from_numpy", "FloatTensor", "LongTensor"), np.array),
    "zeros": lambda *shape: np.zeros(np.hstack(shape).astype(int)),
    "ones": lambda *shape: np.ones(np.hstack(shape).astype(int)),
    "full": np.full,
    "eye": np.eye,
    "arange": np.arange,
}
_NUMPY_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "min": "a_min", "max": "a_max"}
_TORCH_ONLY_KEYWORDS = ("dtype", "device", "requires_grad")
LOCAL_FUNCTIONS = {*_OPERATIONS, *_REDUCTIONS, *_COMPARISONS, *_CONSTRUCTORS, "Size", "assert_close", "assert_allclose"}


class TensorProxy:
    """A tensor with the local `values`, if they are known. `create_remote` creates it in the student's process."""

    __array_ufunc__ = None  # So that an array on the left leaves an operator to this class.

    def __init__(self, values: Any, create_remote: Callable[[], RemoteObject]) -> None:
        vars(self).update(_values=values, _create_remote=create_remote)

    @classmethod
    def from_remote(cls, handle: RemoteObject) -> "TensorProxy":
        """Return a proxy for the student's tensor `handle`."""
        return cls(None, lambda: handle)

    @cached_property
    def handle(self) -> RemoteObject:
        vars(self)["_values"] = None  # From now on, the student's code may change it.
        return self._create_remote()

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        values = self._values
        if values is None:
            values = self.handle.detach().handle.numpy()
            if not isinstance(values, np.ndarray):
                values = numbers(values)
        return np.asarray(values, dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("shape", "ndim", "item", "tolist"):
            return getattr(np.asarray(self), name)
        if name == "numpy":
            return partial(np.asarray, self)
        if name in _CASTS:
            return lambda: TensorProxy(np.asarray(self, _CASTS[name]), lambda: getattr(self.handle, name)().handle)
        if name == "cpu":
            return lambda: self
        if name not in LOCAL_FUNCTIONS:
            return getattr(self.handle, name)
        return partial(
            _call_function, name, lambda _, *args, **keywords: getattr(self.handle, name)(*args, **keywords), self
        )

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.handle, name, value)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.handle[key] = value

    def __len__(self) -> int:
        return len(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self).item())

    def __int__(self) -> int:
        return int(np.asarray(self).item())

    def __index__(self) -> int:
        return operator.index(np.asarray(self).item())

    def __format__(self, format_spec: str) -> str:
        return format(np.asarray(self), format_spec)

    def __repr__(self) -> str:
        return "<tensor>" if self._values is None else f"tensor({np.asarray(self).tolist()})"


def _create_operator(name: str, reflected: bool = False) -> Callable[..., TensorProxy]:
    def apply_operator(tensor: TensorProxy, *others: Any) -> TensorProxy:
        operands = (*others, tensor) if reflected else (tensor, *others)
        values = getattr(operator, name)(*map(_to_numpy, operands))
        return TensorProxy(
            values, lambda: getattr(import_remote_module(tensor.handle, "operator"), name)(*operands).handle
        )

    return apply_operator


for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert", "and_", "or_", "getitem"):
    setattr(TensorProxy, f"__{_name.rstrip('_')}__", _create_operator(_name))
for _name in ("add", "sub", "mul", "truediv", "pow", "matmul"):
    setattr(TensorProxy, f"__{_name}__", _create_operator(_name))
    setattr(TensorProxy, f"__r{_name}__", _create_operator(_name, reflected=True))


class TorchProxy:
    """The `torch` module. Functions outside LOCAL_FUNCTIONS run in the student's process."""

    Size = tuple

    def __init__(self, module: RemoteObject) -> None:
        self._module = module
        self.testing = SimpleNamespace(assert_close=_assert_close, assert_allclose=_assert_close)

    def __getattr__(self, name: str) -> Any:
        if name not in LOCAL_FUNCTIONS:
            return getattr(self._module, name)
        return partial(_call_function, name, lambda *args, **keywords: getattr(self._module, name)(*args, **keywords))


def _call_function(name: str, call_remote: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    if name in _REDUCTIONS and (len(args) > 1 or keywords):
        return call_remote(*args, **keywords)
    options = {_NUMPY_KEYWORDS.get(key, key): keywords[key] for key in keywords if key not in _TORCH_ONLY_KEYWORDS}
    values = (_OPERATIONS | _REDUCTIONS | _COMPARISONS | _CONSTRUCTORS)[name](*map(_to_numpy, args), **options)
    if name in _COMPARISONS:
        return values
    tensor = TensorProxy(values, lambda: call_remote(*args, **keywords).handle)
    if name == "clone" and args[0]._values is None:  # Clone now, since the original may change later.
        vars(tensor)["handle"] = call_remote(*args, **keywords).handle
    return tensor


def _to_numpy(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_to_numpy, value))
    return np.asarray(value) if isinstance(value, TensorProxy) else value


def _assert_close(got: Any, expected: Any, *, rtol: float = 1.3e-6, atol: float = 1e-5, **_: Any) -> None:
    got, expected = np.asarray(_to_numpy(got)), np.asarray(_to_numpy(expected))
    assert got.shape == expected.shape, f"The result has shape {got.shape}, not {expected.shape}."
    np.testing.assert_allclose(got, expected, rtol, atol, equal_nan=False)
