"""This is `scipy.signal.windows` itself, so that a script can import from it by either name."""

import sys

from scipy.signal import windows

sys.modules[__name__] = windows
