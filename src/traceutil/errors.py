"""The one exception that users are meant to see."""


class InputError(ValueError):
    """Input or arguments that cannot be used. The message gives the cause and the next step."""
