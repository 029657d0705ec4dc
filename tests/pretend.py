"""Makes the GPU at hand plan, and compile its source, as an older one would."""

import re

from cuconv._runtime import sources
from tests.emulator import SHARED_BYTES


def pretend(capability, monkeypatch):
    """The driver then refuses any launch that needs more than the older GPU's shared memory."""
    from cuconv._runtime.cupy_device import CupyDevice

    initialise, read_source = CupyDevice.__init__, sources.read_source

    def as_older(self, index):
        initialise(self, index)
        self.limits = self.limits._replace(
            capability=capability, shared_bytes=SHARED_BYTES[capability], has_warpgroups=False
        )

    def older_branch(condition):
        return "0" if int(condition[1]) > 10 * capability else condition[0]

    def older_source(path):
        return re.sub(r"__CUDA_ARCH__ >= (\d+)", older_branch, read_source(path))

    monkeypatch.setattr(CupyDevice, "__init__", as_older)
    monkeypatch.setattr(sources, "read_source", older_source)
