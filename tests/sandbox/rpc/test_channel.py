"""Length-prefixed messages."""

from io import BytesIO

import pytest

from rlgrade.sandbox.rpc.channel import Channel
from rlgrade.sandbox.rpc.codec import RpcError


def test_receive_refuses_oversized_message_before_reading_it():
    with pytest.raises(RpcError):
        Channel(BytesIO((2**30).to_bytes(4)), BytesIO(), max_bytes=100).receive()
