"""Which Dask addresses may be sent jobs. No test here opens a connection."""

from contextlib import nullcontext

import dask.config
import pytest

from rlgrade.errors import CommandError
from rlgrade.jobs.cluster import require_private_connection


@pytest.mark.parametrize(
    ("address", "settings", "is_accepted"),
    [
        ("tcp://127.0.0.1:8786", {}, True),
        ("localhost:8786", {}, True),
        ("tls://scheduler.invalid:8786", {}, True),
        ("scheduler.invalid:8786", {"distributed.comm.default-scheme": "tls"}, True),
        ("tcp://scheduler.invalid:8786", {"distributed.comm.require-encryption": False}, True),
        ("tcp://scheduler.invalid:8786", {}, False),
        ("scheduler.invalid:8786", {}, False),
    ],
)
def test_require_private_connection_rejects_unencrypted_remote_address_by_default(address, settings, is_accepted):
    with dask.config.set(settings), nullcontext() if is_accepted else pytest.raises(CommandError, match="tls://"):
        assert require_private_connection(address) is None
