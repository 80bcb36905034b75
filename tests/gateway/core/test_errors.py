"""What a caller is told of a fault."""

import errno
import os

import pytest

from gateway.core.errors import as_refusal
from gateway.forges.wire import explain
from reconciler.system.faults import PlatformFault


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (OSError(errno.ENOSPC, "Out of diskspace"), "disk_full"),
        (PlatformFault(f"failed to write: {os.strerror(errno.EDQUOT)}"), "disk_full"),
        (PlatformFault("The engine does not answer."), "platform_unavailable"),
        (ValueError(os.strerror(errno.ENOSPC)), "internal_error"),
    ],
)
def test_a_fault_gets_its_code(error, code):
    assert as_refusal(error).code == code


def test_a_pusher_gets_the_trace_id_of_an_unforeseen_fault_and_not_its_text():
    refusal = as_refusal(OSError("/secret/path"))

    assert refusal.details["traceId"] in explain(refusal)
    assert "secret" not in explain(refusal)
