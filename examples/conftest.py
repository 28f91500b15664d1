from pathlib import Path

# An example with settings of its own is a project of its own.
collect_ignore = [path.parent.name for path in Path(__file__).parent.glob("*/pyproject.toml")]
