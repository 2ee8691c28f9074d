"""The last export, with a deadline. The SDK's own waits up to 30 seconds for each provider."""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable, Mapping

PATIENCE = 2.0


def flush_at_exit(
    shutdowns: Mapping[str, Callable[[], object]], too_slow: Callable[[str], None]
) -> None:
    """At exit, run the shutdowns side by side, and abandon any that outlasts our patience."""
    threads: dict[str, threading.Thread] = {}
    exiting = threading.Event()

    def close(shutdown: Callable[[], object]) -> None:
        exiting.wait()
        with contextlib.suppress(Exception):  # a failed export has been reported already
            shutdown()

    def stand_by() -> None:
        # Started ahead of time, since some Pythons refuse new threads once they are exiting.
        for signal, shutdown in shutdowns.items():
            threads[signal] = threading.Thread(
                target=close, args=(shutdown,), name=f"flush {signal}", daemon=True
            )
            threads[signal].start()

    def flush() -> None:
        exiting.set()
        deadline = time.monotonic() + PATIENCE
        with contextlib.suppress(KeyboardInterrupt):
            for signal, thread in threads.items():
                thread.join(max(deadline - time.monotonic(), 0))
                if thread.is_alive():
                    too_slow(signal)

    stand_by()
    atexit.register(flush)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=stand_by)
