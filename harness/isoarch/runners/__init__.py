"""Runners: starting a session here, under an emulator, in a container or on a remote host."""
