"""What the runtime raises. A run that fails is not among them: it returns a result that says so."""


class SupervisorError(Exception):
    """A request that cannot be met. The message names the cause and the remedy."""


class JournalError(SupervisorError):
    """The store cannot be opened, read or written."""


class StoreDown(JournalError):
    """The store's server does not answer, or is still starting."""


class NotFound(SupervisorError, LookupError):
    """There is no such run or request."""


class RunBusy(SupervisorError):
    """Another process or task is executing the run."""


class AgentNeeded(SupervisorError):
    """A cancelled run has effects to undo, and this runtime lacks its agent."""


class AlreadyDecided(SupervisorError):
    """The request has its decision already, and the first one stands."""


def no_run(run_id: str) -> NotFound:
    return NotFound(f"There is no run {run_id!r} in this store. `supervisor runs` lists them.")
