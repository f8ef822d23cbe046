"""Inline plots for the shell in this process, as a kernel has them."""

from contextlib import contextmanager
from unittest import mock

import matplotlib
import matplotlib.pyplot as plt
from IPython.core.interactiveshell import InteractiveShell

# The magic sets the formats only for the first shell of a process.
INLINE = """get_ipython().run_line_magic('matplotlib', 'inline')
__import__('IPython').core.pylabtools.select_figure_formats(get_ipython(), 'png')"""


@contextmanager
def inline_plots():
    """Inside it a shell can run INLINE, which each restart needs again."""
    with mock.patch.object(InteractiveShell, "enable_gui"), matplotlib.rc_context():
        try:
            yield
        finally:
            plt.close("all")
            plt.switch_backend("agg")
