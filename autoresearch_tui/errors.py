"""Errors that the user reads as one sentence, without a traceback."""

import errno


class UserError(Exception):
    """Something went wrong, and the message says what and how to fix it."""

    exit_status = 1


class UsageError(UserError):
    """A mistake in the command line or the settings."""

    exit_status = 2


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


class Cancelled(Exception):
    """The work was called off, and left nothing running."""
