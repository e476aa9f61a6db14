"""Exceptions and warnings."""

import warnings


class Error(Exception):
    """A lakedex call failed. The message names the cause and, where there is one, the remedy."""


class InvalidArgumentError(Error, ValueError):
    """A wrong call: an option, a column, a query."""


class NotFoundError(Error):
    """No such table, version or file."""


class UnsupportedError(Error):
    """A valid table or file that lakedex cannot handle."""


class BadDataError(Error):
    """A damaged file, or a value that cannot be indexed."""


class ConflictError(Error):
    """Another writer changed the table."""


class TimedOutError(Error, TimeoutError):
    """A search or a query passed its `timeout`."""


class LakedexWarning(UserWarning):
    """The call goes on, but there is something that its caller should know."""


_BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: NotFoundError,
    3: UnsupportedError,
    4: BadDataError,
    5: ConflictError,
    10: TimedOutError,
}


def report(status: int, message: bytes) -> None:
    """Raises the error for an ldx_status, or warns for LDX_OK. The extension calls this."""
    text = message.decode(errors="backslashreplace")
    if status:
        raise _BY_STATUS.get(status, Error)(text)
    warnings.warn(text, LakedexWarning, stacklevel=3)
