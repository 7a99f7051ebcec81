"""The failures that a user is told about in one message, without a traceback."""


class RecipeError(Exception):
    """A failure whose message is all that the user needs."""

    exit_status = 1


class InputError(RecipeError):
    """A file, a setting or a folder that cannot be used as given."""

    exit_status = 2


class RunError(RecipeError):
    """A run that started and could not finish."""
