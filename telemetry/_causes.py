"""Looking inside exception groups, whose own text names no cause."""


def causes(error: BaseException) -> list[BaseException]:
    """The exceptions in a group at any depth, or the error itself."""
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [cause for inner in error.exceptions for cause in causes(inner)]


def sole(error: BaseException) -> BaseException:
    """Return the exception inside a group that holds only one, and otherwise the error itself."""
    first, *others = causes(error)
    return error if others else first
