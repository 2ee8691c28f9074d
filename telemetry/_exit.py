"""Flushing telemetry at exit, with a deadline. The SDK would wait up to 30 s for each provider."""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable, Mapping

# The seconds that all the providers together may delay the program's exit.
_FLUSH_TIMEOUT = 2.0


def flush_at_exit(
    shutdowns: Mapping[str, Callable[[], object]], too_slow: Callable[[str], None]
) -> None:
    """At exit, run the shutdowns in parallel, and abandon any that misses the deadline.

    `shutdowns` has one function for each signal, "traces" or "metrics". `too_slow` is called with
    the name of each signal that is abandoned.
    """
    threads: dict[str, threading.Thread] = {}
    exiting = threading.Event()

    def close(shutdown: Callable[[], object]) -> None:
        exiting.wait()
        # A failed export has been reported already.
        with contextlib.suppress(Exception):
            shutdown()

    def start_threads() -> None:
        # The threads start early, since some Python versions refuse new threads during exit.
        for signal, shutdown in shutdowns.items():
            threads[signal] = threading.Thread(
                target=close, args=(shutdown,), name=f"flush {signal}", daemon=True
            )
            threads[signal].start()

    def flush() -> None:
        exiting.set()
        deadline = time.monotonic() + _FLUSH_TIMEOUT
        with contextlib.suppress(KeyboardInterrupt):
            for signal, thread in threads.items():
                thread.join(max(deadline - time.monotonic(), 0))
                if thread.is_alive():
                    too_slow(signal)

    start_threads()
    atexit.register(flush)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=start_threads)
