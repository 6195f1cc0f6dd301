"""Length-prefixed messages over a pair of pipes, and bidirectional calls on top of them."""

import os
import sys
from contextlib import suppress
from typing import IO, Any

from rlgrade.sandbox.rpc.codec import MAX_MESSAGE_BYTES, Codec, RpcError

RETURN, RAISE = "return", "raise"


class Channel:
    """Sends messages to `writer`, and receives messages of at most `max_bytes` from `reader`.

    Raises EOFError once the other process has exited. Reads block: a watchdog ends them by killing that process.
    """

    def __init__(self, reader: IO[bytes], writer: IO[bytes], max_bytes: int = 2**32) -> None:
        self._reader, self._writer, self._max_bytes = reader, writer, max_bytes
        self.is_waiting = False
        self.exchange_count = 0

    @classmethod
    def from_standard_streams(cls) -> "Channel":
        """Return a channel on stdin and stdout, and redirect those, so that `input` and `print` cannot corrupt it."""
        channel = cls(open(os.dup(0), "rb"), open(os.dup(1), "wb"))  # noqa: SIM115
        with open(os.devnull) as null_device:
            os.dup2(null_device.fileno(), 0)
        os.dup2(2, 1)
        return channel

    def send(self, message: bytes) -> None:
        """Send `message`."""
        try:
            self._writer.write(len(message).to_bytes(4) + message)
            self._writer.flush()
        except OSError as error:
            raise EOFError from error

    def receive(self) -> bytes:
        """Return the next message. Raises RpcError, without reading it, if it is too large."""
        header = self._reader.read(4)
        size = int.from_bytes(header)
        if size > self._max_bytes:
            raise RpcError(f"A message exceeds the limit of {MAX_MESSAGE_BYTES >> 20} MB.")
        message = self._reader.read(size)
        if len(header) < 4 or len(message) < size:
            raise EOFError
        return message

    def exchange(self, message: bytes) -> bytes:
        """Send `message`, and return the reply."""
        self.exchange_count += 1
        self.is_waiting = True
        self.send(message)
        reply = self.receive()
        self.is_waiting = False
        return reply

    def close(self) -> None:
        """Close both pipes."""
        for stream in (self._reader, self._writer):
            with suppress(OSError):
                stream.close()


def create_large_pipe() -> tuple[int, int]:
    """Return the descriptors of a pipe whose buffer holds a whole video frame, if the system allows that."""
    reader, writer = os.pipe()
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 2**20)
    return reader, writer


class RpcPeer:
    """One end of an RPC connection. While it waits for a reply, it serves the other end's requests."""

    transport: "Channel | RpcPeer"  # The other peer itself, if both are in one process.
    codec: Codec

    def call(self, *request: Any) -> Any:
        """Send `request`, which is an operation and its arguments, and return the result."""
        message = self.codec.encode(list(request))
        while True:
            received = self.codec.decode(self.transport.exchange(message))
            if type(received) is not list or len(received) < 2 or type(received[0]) is not str:
                raise RpcError("A message is not an operation with arguments.")
            if received[0] == RETURN:
                return received[1]
            if received[0] == RAISE:
                raise self.create_exception(received[1])
            message = self.handle_request(received[0], received[1:])

    def exchange(self, message: bytes) -> bytes:
        """Serve the encoded request `message`, and return the encoded reply."""
        operation, *arguments = self.codec.decode(message)
        return self.handle_request(operation, arguments)

    def handle_request(self, operation: str, arguments: list[Any]) -> bytes:
        """Run `operation` with `arguments`, and return the encoded RETURN or RAISE message."""
        raise NotImplementedError

    def create_exception(self, details: Any) -> BaseException:
        """Return the exception for a RAISE message with `details`."""
        raise NotImplementedError
