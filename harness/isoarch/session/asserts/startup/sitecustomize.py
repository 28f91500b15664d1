"""Under `--asserts`, or to find a line, this folder is on PYTHONPATH, so every Python runs this."""

import os
import sys


def _start():  # type: ignore[no-untyped-def]
    here = os.path.dirname(__file__)
    sys.path[:] = [path for path in sys.path if path != here]
    # Another environment may have another Python, or another isoarch.
    asserts = os.environ.get("ISOARCH_ASSERTS", "").startswith(sys.prefix + "\n")
    probes = "ISOARCH_PYTHON_PROBES" in os.environ and sys.hexversion >= 0x030B0000
    if asserts or probes:
        sys.path.insert(0, os.path.abspath(os.path.join(here, "../../../..")))
        try:
            import isoarch  # noqa: F401
        finally:
            del sys.path[0]
    if asserts:
        from isoarch.session.asserts.children import join

        join()
    if probes:
        from isoarch.session.probes.loading import start

        start()
    # This module hides any other of its name, such as Debian's.
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        sys.modules[__name__] = ours
        if error.name != __name__:
            raise


_start()  # type: ignore[no-untyped-call]
