"""Site folders and wheels of made-up distributions."""

import zipfile

from isoarch.provision.installed import installed_in


def _metadata(name, version, needs):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    return "\n".join([*lines, *(f"Requires-Dist: {each}" for each in needs)])


def site(folder, *rows):
    """Each row is "NAME VERSION NEED...". A * after the name marks it as compiled."""
    for marked, version, *needs in map(str.split, rows):
        name = marked.rstrip("*")
        (info := folder / f"{name}-{version}.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(_metadata(name, version, needs))
        (info / "RECORD").write_text(f"{name}/{'core.so' if '*' in marked else 'core.py'},,\n")
    return installed_in([folder])


def wheels(folder, *rows, tag="py3-none-any"):
    folder.mkdir(exist_ok=True)
    for name, version, *needs in map(str.split, rows):
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"__version__ = {version!r}")
            wheel.writestr(f"{info}/METADATA", _metadata(name, version, needs))
            wheel.writestr(
                f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}"
            )
            wheel.writestr(f"{info}/RECORD", "")
