"""A session for `--run`: build, run the command in a private copy, and send what it left."""
