"""An entry of the cache is whole or absent, and is made once."""

import threading
import time

import pytest

from isoarch.provision import cache


def quiet(*_, **__):
    pass


def test_an_interrupted_build_leaves_no_entry_and_the_next_starts_afresh(tmp_path):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    entry = tmp_path / "entry"
    with pytest.raises(KeyboardInterrupt):
        cache.provide(entry, interrupted, quiet)
    assert not entry.exists()
    (tmp_path / "entry.partial/left by kill -9").mkdir(parents=True)
    cache.provide(entry, lambda folder: (folder / "all").touch(), quiet)
    assert sorted(path.name for path in entry.iterdir()) == [".whole", "all"]


def test_builds_at_the_same_time_make_the_entry_once(tmp_path):
    built, seen = [], []

    def build(folder):
        built.append(folder)
        time.sleep(0.3)
        (folder / "all").touch()

    def user():
        seen.append((cache.provide(tmp_path / "entry", build, quiet) / "all").exists())

    threads = [threading.Thread(target=user) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(built), seen) == (1, [True] * 3)


def test_an_entry_shares_the_files_that_another_has_alike_and_no_others(tmp_path):
    def write(**texts):
        def build(folder):
            (folder / "lib").mkdir()
            for name, text in texts.items():
                (folder / "lib" / name).write_text(text)

        return build

    old = cache.provide(tmp_path / "old", write(same="abc", other="abc"), quiet)
    new = cache.provide(tmp_path / "new", write(same="abc", other="abd"), quiet)
    cache.share_files(new, [old])
    assert (new / "lib/same").samefile(old / "lib/same")
    assert [(each / "lib/other").read_text() for each in (old, new)] == ["abc", "abd"]
    cache.link_tree(old, layered := tmp_path / "layered")
    assert (layered / "lib/other").samefile(old / "lib/other")
    assert not cache.is_built(layered)
