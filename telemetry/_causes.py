"""Looking inside exception groups, whose own text names no cause."""


def causes(error: BaseException) -> list[BaseException]:
    """The exceptions in a group at any depth, or the error itself."""
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [cause for inner in error.exceptions for cause in causes(inner)]


def sole(error: BaseException) -> BaseException:
    """The one exception inside a group, if it holds no other."""
    first, *others = causes(error)
    return error if others else first
