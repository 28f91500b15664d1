"""Puts stand_in_driver.c under NVIDIA's real bindings. It is also a pytest plugin."""

import os
import shutil
import sys
from pathlib import Path

from isoarch_kernels.runtime import nvidia, simulator, toolchain


def build(folder):
    """Make `folder` one that gives a process the stand-in, when it is on LD_LIBRARY_PATH."""
    source = Path(__file__).with_name("stand_in_driver.c").read_text()
    built = toolchain.compiler().library(source, toolchain.least_cpu())
    shutil.copy(built, Path(folder) / "libcuda.so.1")


class CachingAllocator:
    """`torch.cuda`'s allocator: it keeps freed blocks, until its own allocation fails."""

    class OutOfMemoryError(RuntimeError):
        pass

    def __init__(self, driver):
        self.driver, self.sizes, self.idle = driver, {}, []

    def is_available(self):
        return True

    def caching_allocator_alloc(self, size, device=None, stream=None):
        assert (device, stream) == (0, 0)
        with self.driver:
            address = next((x for x in self.idle if self.sizes[x] == size), None)
            if address:
                self.idle.remove(address)
            elif not (address := self.driver.allocate(size)):
                while self.idle:
                    self.driver.free(self.idle.pop())
                address = self.driver.allocate(size)
        if not address:
            raise self.OutOfMemoryError
        self.sizes[address] = size
        return address

    def caching_allocator_delete(self, mem_ptr):
        assert mem_ptr in self.sizes
        assert mem_ptr not in self.idle
        self.idle.append(mem_ptr)


def pytest_configure():
    """Compile each module for the host too, since that is what the stand-in runs."""

    def cubin(module, architecture, real=nvidia.cubin):
        assert architecture == f"sm_{os.environ.get('STAND_IN_SM', 90)}"
        host = toolchain.compiler().library(simulator.host_source(module), toolchain.least_cpu())
        os.environ["HOST_MODULE"] = str(host)
        return real(module, architecture)

    nvidia.cubin = cubin


if __name__ == "__main__":
    build(sys.argv[1])
