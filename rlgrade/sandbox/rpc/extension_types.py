"""The table of types that are encoded as a name and a list of fields. No decoder imports or evaluates anything."""

import math
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlgrade.sandbox.rpc.arrays import validate_shape

_FACTORIES = {cls.__name__: cls for cls in (bool, int, float, str, list, tuple, dict, set)}


@dataclass(frozen=True)
class ExtensionValue:
    """A value as the name of its decoder, and the arguments for that decoder."""

    name: str
    fields: list[Any]


class ExtensionType(NamedTuple):
    """A row of the table. `encode` returns the arguments from which `decode` builds an equal `python_type`."""

    python_type: type
    encode: Callable[[Any], list[Any]]
    decode: Callable[..., Any]


def _encode_defaultdict(value: defaultdict[Any, Any]) -> list[Any]:
    factory: Any = value.default_factory
    name = next((name for name, cls in _FACTORIES.items() if cls is factory), None)
    return [name or factory, dict(value)]


def _decode_defaultdict(factory: Any, entries: dict[Any, Any]) -> defaultdict[Any, Any]:
    return defaultdict(_FACTORIES[factory] if type(factory) is str else factory, entries)


def _encode_array(array: NDArray[Any]) -> list[Any]:
    """Encode an array that is not of real numbers. A structured one goes by field, since a field may hold objects."""
    dtype = array.dtype
    if dtype.names is not None:
        assert dtype.fields is not None
        columns = [[name, array[name], *dtype.fields[name][1:]] for name in dtype.names]
        padding = bytes(max(0, array.nbytes - sum(array[name].nbytes for name in dtype.names)))
        return ["structured", array.shape, [dtype.itemsize, dtype.isalignedstruct, columns, padding]]
    if dtype.kind in "OT":
        return [dtype.kind, array.shape, list(array.flat)]
    return [dtype.str, array.shape, array.tobytes()]


def _decode_array(dtype_name: str, shape: tuple[int, ...], content: Any) -> NDArray[Any]:
    validate_shape(shape)
    if dtype_name == "structured":
        return _decode_structured_array(shape, *content)
    if dtype_name == "O":
        return np.fromiter(content, object).reshape(shape)
    if dtype_name == "T":
        return np.fromiter(map(str.__str__, content), object).astype("T").reshape(shape)
    dtype = np.dtype(dtype_name)
    if dtype.str != dtype_name or dtype.kind not in "cmMSUV":
        raise ValueError(f"unsupported dtype {dtype_name}")
    if dtype.kind == "U":
        bytes(content).decode("utf-32-le" if dtype_name[0] == "<" else "utf-32-be")  # NumPy accepts any code point.
    return np.frombuffer(content, dtype).reshape(shape).copy()


def _decode_structured_array(
    shape: tuple[int, ...], itemsize: int, is_aligned: bool, columns: list[Any], padding: bytes
) -> NDArray[Any]:
    """Each of `columns` is a field's name, values, offset and optional title.

    `padding` is as long as the gaps between fields, so that a short message cannot describe a large array.
    """
    layout: Any = {"names": [], "formats": [], "offsets": [], "titles": [], "itemsize": itemsize}
    for name, values, offset, *title in columns:
        if type(values) is not np.ndarray or values.shape[: len(shape)] != shape:
            raise ValueError(f"field {name} does not have shape {shape}")
        layout["names"].append(name)
        layout["formats"].append((values.dtype, values.shape[len(shape) :]))
        layout["offsets"].append(offset)
        layout["titles"].append(title[0] if title else None)
    if math.prod(shape) * itemsize > sum(column[1].nbytes for column in columns) + len(memoryview(padding)):
        raise ValueError(f"itemsize {itemsize} is too large for its fields")
    array = np.zeros(shape, np.dtype(layout, align=is_aligned))
    for name, values, *_ in columns:
        array[name] = values
    return array


EXTENSION_TYPES = {
    "set": ExtensionType(set, lambda value: [list(value)], set),
    "frozenset": ExtensionType(frozenset, lambda value: [list(value)], frozenset),
    "deque": ExtensionType(deque, lambda value: [list(value), value.maxlen], deque),
    "Counter": ExtensionType(Counter, lambda value: [dict(value)], Counter),
    "OrderedDict": ExtensionType(OrderedDict, lambda value: [dict(value)], OrderedDict),
    "defaultdict": ExtensionType(defaultdict, _encode_defaultdict, _decode_defaultdict),
    "bytearray": ExtensionType(bytearray, lambda value: [bytes(value)], lambda data: bytearray(memoryview(data))),
    "complex": ExtensionType(complex, lambda value: [value.real, value.imag], complex),
    "range": ExtensionType(range, lambda value: [value.start, value.stop, value.step], range),
    "slice": ExtensionType(slice, lambda value: [value.start, value.stop, value.step], slice),
    "ellipsis": ExtensionType(type(...), lambda value: [], lambda: ...),
    "str_": ExtensionType(np.str_, lambda value: [str.__str__(value)], lambda text: np.str_(str.__str__(text))),
    "bytes_": ExtensionType(np.bytes_, lambda value: [bytes(value)], lambda data: np.bytes_(bytes(memoryview(data)))),
    "array": ExtensionType(np.ndarray, _encode_array, _decode_array),
    "scalar": ExtensionType(np.generic, lambda value: [np.asarray(value)], lambda array: np.ndarray.take(array, 0)),
    "dtype": ExtensionType(np.dtype, lambda value: [np.empty(0, value)], np.ndarray.dtype.__get__),
}


class NamedTupleCopy(tuple[Any, ...]):
    """A named tuple whose class this process lacks. `collections.namedtuple` would compile its field names."""

    rlgrade_class_path: str
    _fields: tuple[str, ...]

    def __getattribute__(self, name: str) -> Any:
        fields = super().__getattribute__("__dict__").get("_fields", ())
        if name in fields and not name.startswith("_"):
            return self[fields.index(name)]
        return super().__getattribute__(name)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))


class ClassRegistry:
    """Encodes named tuples and enum members with the path of their class, `module:name`."""

    def __init__(self) -> None:
        self._sent_classes: dict[str, type] = {}

    def encode_named_tuple(self, value: Any) -> ExtensionValue:
        """Return the extension for `value`, which is a named tuple or a `NamedTupleCopy`."""
        path = value.rlgrade_class_path if type(value) is NamedTupleCopy else self._register_class(type(value))
        return ExtensionValue("namedtuple", [path, tuple(value._fields), list(value)])

    def decode_named_tuple(self, path: str, fields: tuple[str, ...], values: list[Any]) -> tuple[Any, ...]:
        """Return `values` as the class at `path` if that has these `fields`, and otherwise as a `NamedTupleCopy`."""
        if len(fields) != len(values) or not all(type(name) is str for name in fields):
            raise ValueError("fields do not match values")
        cls = self.find_class(path, tuple)
        if cls and getattr(cls, "_fields", None) == fields:
            return tuple.__new__(cls, values)
        copy = NamedTupleCopy(values)
        vars(copy).update(rlgrade_class_path=path, _fields=tuple(fields))
        return copy

    def encode_enum(self, member: Any) -> ExtensionValue:
        """Return the extension for `member`, whose enum class also extends int or str."""
        return ExtensionValue("enum", [self._register_class(type(member)), member.name, member.value])

    def clear(self) -> None:
        """Forget the classes that were sent."""
        self._sent_classes.clear()

    def find_class(self, path: str, base: type) -> Any:
        """Return the subclass of `base` at `path` that was sent earlier or is already imported, or else None."""
        module, _, name = path.partition(":")
        cls = self._sent_classes.get(path) or getattr(sys.modules.get(module), "__dict__", {}).get(name)
        return cls if isinstance(cls, type) and issubclass(cls, base) else None

    def _register_class(self, cls: type) -> str:
        path = f"{cls.__module__}:{cls.__qualname__}"
        self._sent_classes[path] = cls
        return path
