"""What holds for every command."""

import signal


def test_ctrl_c_during_start_up_ends_quietly(workspace):
    workspace.write("slow/typer.py", "import os, time\nos.kill(os.getpid(), 2)\ntime.sleep(60)")
    ran = workspace.isoarch("targets", PYTHONPATH=str(workspace.root / "slow"))
    assert (ran.code, ran.err) == (
        128 + signal.SIGINT,
        "isoarch: interrupted. Every golden is whole.\n",
    )
