"""Failures that the user can mend, and cancellation. Anything else is a bug of ours."""


class AgentError(Exception):
    """Its message names the cause and the mend."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return str(self).splitlines()


class Cancelled(KeyboardInterrupt):
    """The run was told to stop, and the code that raises this has noticed.

    It ends a run just as the user's own interrupt does, and `except Exception` lets it through.
    """
