"""Running the model's Python in the user's process, and describing what lives there."""

from __future__ import annotations

import sys
from typing import Any

from ctx_magic.execution.python.base import Python
from ctx_magic.execution.python.namespace import NamespacePython


def current_shell() -> Any:
    """Return the running IPython shell, or None, without importing IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def python_for(namespace: dict[str, Any] | None) -> Python:
    """Return a runner for the namespace.

    Without one, use the IPython shell if there is one, or else a new namespace.
    """
    if namespace is None and (shell := current_shell()):
        from ctx_magic.execution.python.kernel import KernelPython

        return KernelPython(shell)
    return NamespacePython({"__name__": "__main__"} if namespace is None else namespace)
