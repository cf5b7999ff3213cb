"""The exception for a user's mistake. Any other exception is a bug in wineclass."""

from collections.abc import Callable
from typing import NamedTuple


class Option(NamedTuple):
    """A setting that would correct an error, independent of the interface that offers it.

    `parameter` is the library's name for it, such as ``"decimal"``. `value` is the value to pass,
    if it is known; for ``"roles"`` it is the role, such as ``"ignored"``.
    """

    parameter: str
    value: object = None


def format_parameter(option: Option) -> str:
    """Return the option as a keyword argument, such as ``decimal=','``."""
    if option.value is None:
        return f"the parameter {option.parameter}"
    if option.parameter == "roles":
        return f"roles={{COLUMN: {option.value!r}}}"
    return f"{option.parameter}={option.value!r}"


class InputError(ValueError):
    """The data or a setting is invalid, and the user can correct it.

    Parameters
    ----------
    cause : str
        One or more full sentences that hold for every interface.
    hint : str, default=""
        A sentence in which ``{option}`` stands for the interface's name of `option`.
    option : Option, default=None
        The setting that would correct the error.

    Examples
    --------
    >>> from wineclass.core.exceptions import InputError, Option
    >>> error = InputError(
    ...     "1,234 is ambiguous.", hint="Set {option}.", option=Option("decimal", ",")
    ... )
    >>> print(error)
    1,234 is ambiguous. Set decimal=','.
    >>> error.format_message(lambda option: f"--{option.parameter}")
    '1,234 is ambiguous. Set --decimal.'
    """

    def __init__(self, cause: str, *, hint: str = "", option: Option | None = None) -> None:
        super().__init__(cause)
        self.hint = hint
        self.option = option

    @property
    def cause(self) -> str:
        """The message without the hint."""
        return str(self.args[0])

    def __str__(self) -> str:
        return self.format_message(format_parameter)

    def format_message(self, format_option: Callable[[Option], str | None]) -> str:
        """Return the cause and the hint in the terms of one interface.

        Parameters
        ----------
        format_option : callable
            Returns the name of the flag or control for an `Option`, or None if the interface
            has none, which omits the hint.

        Returns
        -------
        str
            The cause, followed by the hint if it applies.
        """
        option_name = "" if self.option is None else format_option(self.option)
        if option_name is None or not self.hint:
            return self.cause
        return f"{self.cause} {self.hint.replace('{option}', option_name)}"


class FileError(InputError):
    """An InputError whose subject is the file being read, such as ``FileError("is empty.")``.

    The code that knows the file's name assigns it to `subject`.
    """

    subject = "it"

    @property
    def cause(self) -> str:
        """The message without the hint."""
        return f"{self.subject} {self.args[0]}"
