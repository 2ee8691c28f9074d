"""Telling from a lease's token that its holder has died, where that can be known.

It can be known of a process on the same Linux machine and in the same container. Of any other,
only a lease that runs out shows it.
"""

import functools
import hashlib
import os
from pathlib import Path


@functools.cache
def _machine() -> str:
    """A name that is shared by exactly the processes that can see each other's ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text("ascii")
        return hashlib.sha256(f"{boot}{os.readlink('/proc/self/ns/pid')}".encode()).hexdigest()[:16]
    except OSError:
        return os.urandom(8).hex()


def this_process() -> str:
    """The last two parts of each of this process's tokens."""
    return f"{_machine()}.{os.getpid()}"


def has_died(token: str) -> bool:
    """Whether the holder of a token, whose advisory lock is gone, is surely dead."""
    match token.split("."):
        case [_, _, machine, pid]:
            return machine == _machine() and pid.isdecimal() and not _is_running(int(pid))
    # An older token names no process, so the loss of its lock is the only evidence there is.
    return True


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1]
    except ProcessLookupError:
        return False
    except OSError:  # It belongs to another user.
        return True
    # A zombie has exited, though its parent has not collected it yet.
    return state != b"Z"
