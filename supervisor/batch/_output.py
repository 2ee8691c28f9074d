"""A batch's output file. It never holds a row twice, and at the end it holds each in order."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from subagents._values import JsonObject
from supervisor._errors import SupervisorError
from supervisor.batch._formats import Csv, Foreign, Format, JsonLines
from supervisor.batch._row_index import RowIndex

# A row that failed in any other way is tried again, since the cause may have passed and only the
# store knows whether its run can go on.
_FINAL_FAILURES = ("step_failed", "invalid_output", "stuck", "no_majority", "rejected")
# This many bytes of a refused file are searched for one of this batch's run ids.
_OPENING = 1 << 16


def _is_final(result: JsonObject) -> bool:
    if result["pending"]:
        return False
    if result["status"] == "failed":
        return result["error"]["kind"] in _FINAL_FAILURES
    return result["status"] in ("done", "cancelled")


class Output:
    """The output file, which stays locked against other batches until it is closed."""

    def __init__(self, path: Path, index: RowIndex) -> None:
        if path.suffix.lower() in (".xlsx", ".xls", ".tsv") or (
            path.exists() and not path.is_file()
        ):
            raise SupervisorError(f"Results cannot go to {path}. Name a .jsonl or a .csv file.")
        self.format: Format = Csv() if path.suffix.lower() == ".csv" else JsonLines()
        self._path, self._index = path, index
        with self._explained():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock()
            try:
                self._file = path.open("a+b")
            except OSError:
                self._release()
                raise

    def _lock(self) -> None:
        """Raises SupervisorError if another batch has the lock."""
        import filelock  # It is slow to import, and only a batch needs it.

        # The output is replaced when it is rewritten, so the lock is on a file of its own.
        real = self._path.resolve()
        lock = filelock.FileLock(real.with_name(f".{real.name}.lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise SupervisorError(
                f"Another batch is writing {self._path}. Wait for it to end, or choose another "
                "output."
            ) from None
        self._release = lock.release

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SupervisorError(
                f"{self._path} cannot be written: {error.strerror}. Fix that, then run the same "
                "batch again."
            ) from None

    def recover(self) -> int:
        """Keep only the final results of an earlier attempt, and put them in the index.

        Returns how many were dropped because their rows are gone. Raises SupervisorError, and
        leaves the file alone, if it is not as this batch wrote it.
        """
        gone = 0
        self._file.seek(0)
        try:
            for record in self.format.read(self._file, self._index.prefix):
                if _is_final(self.format.result(record)):
                    self.format.widens(record)
                    gone += not self._index.keep(record)
        except (Foreign, ValueError, KeyError, TypeError):
            raise SupervisorError(self._refusal()) from None
        self.rewrite()
        return gone

    def _refusal(self) -> str:
        self._file.seek(0)
        # Removing the zero bytes lets an id be found in a file that was saved as UTF-16.
        if self._index.prefix.encode() in self._file.read(_OPENING).replace(b"\0", b""):
            return (
                f"{self._path} has been changed since this batch wrote it, so it is left as it is. "
                "Move it away, and the same batch rebuilds it from the store. Under another "
                "output, every row would run again."
            )
        return (
            f"{self._path} is not the output of this batch, so it is left as it is. To go on with "
            "an earlier batch, give the same agent, task and inputs, at the same paths. To run "
            "every row anew, choose another output."
        )

    def add(self, result: JsonObject) -> None:
        """Append a result, or rewrite the whole file if the result changes its header."""
        record = self.format.record(result)
        self._index.keep(record)
        if self.format.widens(record):
            return self.rewrite()
        with self._explained():
            self._file.write(self.format.line(record))
            self._file.flush()

    def rewrite(self) -> None:
        """Replace the file in one step, with the rows in their order."""
        draft = self._path.with_name(f".{self._path.name}.part")
        with self._explained():
            with draft.open("wb") as file:
                shutil.copymode(self._path, draft)
                file.write(self.format.header())
                file.writelines(map(self.format.line, self._index.records()))
                file.flush()
                os.fsync(file.fileno())
            self._file.close()
            draft.replace(self._path)
            self._file = self._path.open("a+b")

    def close(self) -> None:
        with self._explained():
            try:
                self._file.close()
            finally:
                self._release()
