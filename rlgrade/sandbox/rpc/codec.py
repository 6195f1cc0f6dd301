"""Values as MessagePack. Each keeps its type and dtype, or goes to the codec's `export`: none is converted here."""

import struct
from collections.abc import Callable, Mapping
from enum import Enum
from functools import lru_cache, partial
from typing import Any

import numpy as np
from msgspec import msgpack

from rlgrade.sandbox.rpc.arrays import has_foreign_dtype, validate_shape
from rlgrade.sandbox.rpc.extension_types import EXTENSION_TYPES, ClassRegistry, ExtensionValue

MAX_MESSAGE_BYTES = 16 * 2**20
# The types of a training step have codes of their own, for speed. Stored cases hold these codes.
_ARRAY, _TUPLE, _PAIRS, _BIG_INT, _EXTENSION, _FIRST_SCALAR = range(6)
_SCALAR_TYPES = (
    *(np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
    *(np.float16, np.float32, np.float64),
)
_SCALAR_FORMATS = [struct.Struct(f"<{character}") for character in "?bhiqBHIQefd"]
_INT_LIMIT = 2**63
_NATIVE_TYPES = frozenset((type(None), bool, float, bytes))
_NUMBER_TYPES = frozenset((bool, int, float, *_SCALAR_TYPES))
_pack = msgpack.Encoder().encode


class RpcError(Exception):
    """A message is malformed or too large, or a value cannot be sent."""


def _refuse_value(value: Any) -> Any:
    raise RpcError(f"A {type(value).__name__} is not plain data: use numbers, strings, containers or arrays.")


class Codec:
    """`export` returns a substitute for a value of any other type, such as an `ExtensionValue`, or raises an exception.

    `decoders` adds decoders by the extension's name. A codec that `is_restricted` reads a student's messages.
    With `unwraps_scalars`, NumPy's booleans, integers and floats are decoded as Python's.
    """

    def __init__(
        self,
        export: Callable[[Any], Any] = _refuse_value,
        decoders: Mapping[str, Callable[..., Any]] | None = None,
        is_restricted: bool = False,
        unwraps_scalars: bool = False,
    ) -> None:
        self.unwraps_scalars = unwraps_scalars
        self.export, self.classes = export, ClassRegistry()
        self.decoders = {name: row.decode for name, row in EXTENSION_TYPES.items()}
        self.decoders |= {"namedtuple": self.classes.decode_named_tuple, "enum": self._decode_enum, **(decoders or {})}
        if is_restricted:
            del self.decoders["range"]  # A few bytes could stand for any number of elements.
        self.encoders: dict[type, Callable[[Any], Any]] = {
            **{row.python_type: partial(self._encode_row, name) for name, row in EXTENSION_TYPES.items()},
            **{cls: partial(_encode_scalar, index) for index, cls in enumerate(_SCALAR_TYPES)},
            int: _encode_int,
            str: lambda text: text if text.isascii() or _is_encodable(text) else self.export_value(text),
            list: self._encode_list,
            tuple: lambda value: msgpack.Ext(_TUPLE, _pack(self._encode_list(value))),
            dict: self._encode_dict,
            np.ndarray: self._encode_array,
            ExtensionValue: lambda value: msgpack.Ext(_EXTENSION, self.encode([value.name, *value.fields])),
        }
        self._unpack = msgpack.Decoder(ext_hook=self._decode_extension).decode

    def encode(self, value: Any) -> bytes:
        """Return the message for `value`."""
        return _pack(self._encode_value(value))

    def decode(self, data: bytes) -> Any:
        """Return the value in the message `data`. Raises RpcError if it is malformed."""
        try:
            return self._unpack(data)
        except Exception as error:
            raise RpcError(f"A message cannot be decoded ({type(error).__name__}).") from error

    def can_encode(self, value: Any) -> bool:
        """Return whether `value` can be encoded without an RpcError."""
        if type(value) in _NUMBER_TYPES or (type(value) is np.ndarray and value.dtype.kind in "biuf"):
            return True
        try:
            self._encode_value(value)
        except RpcError:
            return False
        return True

    def export_value(self, value: Any) -> Any:
        """Encode the substitute that `export` gives for `value`. It can serve as an entry of `encoders`."""
        return self._encode_value(self.export(value))

    def _encode_value(self, value: Any) -> Any:
        cls = type(value)
        return value if cls in _NATIVE_TYPES else self.encoders.get(cls, self._encode_subclass)(value)

    def _encode_list(self, values: Any) -> list[Any]:
        find_encoder, default = self.encoders.get, self._encode_subclass
        return [
            value
            if (cls := type(value)) in _NATIVE_TYPES or (cls is int and -_INT_LIMIT <= value < _INT_LIMIT)
            else find_encoder(cls, default)(value)
            for value in values
        ]

    def _encode_dict(self, entries: dict[Any, Any]) -> Any:
        for key in entries:
            if type(key) is not str or not key.isascii():
                return msgpack.Ext(_PAIRS, self.encode([list(pair) for pair in entries.items()]))
        return {
            key: value if type(value) in _NATIVE_TYPES else self._encode_value(value) for key, value in entries.items()
        }

    def _encode_array(self, array: Any) -> Any:
        dtype = array.dtype
        if has_foreign_dtype(array):
            return self.export_value(array)
        if dtype.kind in "biuf":
            return msgpack.Ext(_ARRAY, _encode_header(dtype.str, array.shape) + array.tobytes())
        return self._encode_row("array", array)

    def _encode_row(self, name: str, value: Any) -> Any:
        return self._encode_value(ExtensionValue(name, EXTENSION_TYPES[name].encode(value)))

    def _encode_subclass(self, value: Any) -> Any:
        """Encode a value whose exact type is not among `encoders`."""
        cls = type(value)
        if issubclass(cls, np.generic) and cls.__module__ == "numpy":
            return self._encode_row("scalar", value)
        if issubclass(cls, np.dtype):
            return self._encode_row("dtype", value)
        if issubclass(cls, tuple) and type(getattr(value, "_fields", None)) is tuple:
            return self._encode_value(self.classes.encode_named_tuple(value))
        if issubclass(cls, Enum) and issubclass(cls, int | str):
            return self._encode_value(self.classes.encode_enum(value))
        return self.export_value(value)

    def _decode_extension(self, code: int, data: memoryview) -> Any:
        if code == _ARRAY:
            start = data[0] + 1
            dtype, shape = _decode_header(bytes(data[1:start]))
            return np.frombuffer(data[start:], dtype).reshape(shape).copy()
        if code >= _FIRST_SCALAR:
            index = code - _FIRST_SCALAR
            (number,) = _SCALAR_FORMATS[index].unpack(data)
            return number if self.unwraps_scalars else _SCALAR_TYPES[index](number)
        if code == _BIG_INT and len(data) < 1000:
            return int(bytes(data), 16)
        if code == _EXTENSION:
            name, *fields = self._unpack(data)
            return self.decoders[name](*fields)
        return {_TUPLE: tuple, _PAIRS: dict}[code](self._unpack(data))

    def _decode_enum(self, path: str, name: str, value: Any) -> Any:
        """Return the member of the enum class at `path`, or its plain `value` if this process lacks the class."""
        cls = self.classes.find_class(path, Enum)
        return cls(value) if cls else value


def _is_encodable(text: str) -> bool:
    """Return whether `text` has no lone surrogate, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode() == text


def _encode_int(value: int) -> int | msgpack.Ext:
    return value if -_INT_LIMIT <= value < _INT_LIMIT else msgpack.Ext(_BIG_INT, hex(value).encode())


def _encode_scalar(index: int, value: Any) -> msgpack.Ext:
    return msgpack.Ext(_FIRST_SCALAR + index, _SCALAR_FORMATS[index].pack(value))


@lru_cache(256)
def _encode_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    header = _pack((dtype, shape))
    return bytes([len(header)]) + header


@lru_cache(256)
def _decode_header(header: bytes) -> tuple[np.dtype[Any], tuple[int, ...]]:
    name, shape = msgpack.decode(header, type=tuple[str, tuple[int, ...]])
    validate_shape(shape)
    if name[1] not in "biuf" or not name[2:].isdigit():
        raise ValueError("not a numeric array")
    return np.dtype(name), shape
