"""The failures that a user is told about in one message, without a traceback."""


class RecipeError(Exception):
    """A failure whose message is all that the user needs."""

    exit_status = 1


class InputError(RecipeError, ValueError):
    """A file, a setting or a folder that cannot be used as given."""

    exit_status = 2


class RunError(RecipeError):
    """A run that started and could not finish."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run. Like Ctrl-C, it passes through `except Exception`."""

    def __init__(self, signal_number: int, message: str = "Interrupted.") -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number
