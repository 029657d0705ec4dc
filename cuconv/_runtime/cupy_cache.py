"""Makes a kernel cache that cannot be read or written cost time, where CuPy would raise."""

import warnings
from typing import Any

from cupy.cuda import compiler


class _ForgivingCache:
    """CuPy's cache of binaries. That already ignores corrupt entries, and writes atomically."""

    def __init__(self, cache: Any) -> None:
        self._cache, self._has_warned = cache, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def load(self, *arguments: Any) -> Any:
        try:
            return self._cache.load(*arguments)
        except OSError:
            return None

    def save(self, *arguments: Any) -> None:
        try:
            self._cache.save(*arguments)
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    f"CuPy cannot write to its kernel cache ({error}), so each process compiles "
                    "anew. Set CUPY_CACHE_DIR to a folder that can be written.",
                    stacklevel=1,
                )


def forgive_cache_errors() -> None:
    """For the whole process, since cuconv's copies and casts are CuPy's own kernels.

    The hook is private. A CuPy without it is left as it is.
    """
    if cache := getattr(compiler, "_kernel_cache_backend", None):
        compiler._kernel_cache_backend = _ForgivingCache(cache)
