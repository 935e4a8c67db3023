"""The errors that users can act on. Any other exception is a bug."""


class MdtreeError(Exception):
    """A failure that the command line reports in one line, with no traceback."""

    exit_code: int


class InputError(MdtreeError):
    """Bad input or usage. The message names the file, the cause and, if any, the remedy."""

    exit_code = 2


class DeviceError(InputError):
    """The GPU cannot do the job. The message gives the cause alone."""


class NotConvergedError(MdtreeError):
    """The run has not converged, so its trees cannot be offered as the posterior."""

    exit_code = 3
