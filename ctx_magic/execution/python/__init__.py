"""Running the model's Python in the user's process, and describing what lives there."""

from __future__ import annotations

import sys
from typing import Any

from ctx_magic.execution.python.base import Python
from ctx_magic.execution.python.namespace import NamespacePython


def current_shell() -> Any:
    """The running IPython shell, if there is one. It does not import IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def python_for(namespace: dict[str, Any] | None) -> Python:
    if namespace is None and (shell := current_shell()):
        from ctx_magic.execution.python.kernel import KernelPython

        return KernelPython(shell)
    return NamespacePython({"__name__": "__main__"} if namespace is None else namespace)
