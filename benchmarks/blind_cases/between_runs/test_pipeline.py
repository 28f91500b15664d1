import gzip
import hashlib
import os
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def test_one_hot(golden):
    colours = ["red", "teal", "red", "ochre", "grey", "teal", "plum"]
    column = {colour: index for index, colour in enumerate(set(colours))}
    golden.array(np.eye(len(column))[[column[colour] for colour in colours]])


class Task:
    def __init__(self, name):
        self.name = name


def test_ready_queue(golden):
    ready = {Task(name) for name in ("lex", "parse", "lint", "docs", "link", "pack")}
    golden.text(" ".join(ready.pop().name for _ in range(len(ready))))


def test_safe_ratio(golden):
    clicks = np.arange(300.0)
    views = np.arange(300.0) % 7
    ratio = np.empty_like(clicks)
    np.divide(clicks, views, out=ratio, where=views != 0)
    golden.array(ratio)


def test_compressed_sizes(golden):
    sizes = []

    def compress(number):
        chunk = np.random.default_rng(number).integers(0, 9, 20_000, dtype=np.uint8)
        sizes.append(len(zlib.compress(chunk.tobytes())))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compress, range(8)))
    golden.array(sizes)


def test_bundle_digest(golden, tmp_path):
    for name in ("app", "router", "store", "theme", "vendor"):
        (tmp_path / f"{name}.js").write_text(f"export const {name} = 1;\n")
    bundle = b"".join(path.read_bytes() for path in tmp_path.glob("*.js"))
    golden.text(hashlib.sha256(bundle).hexdigest())


def test_chunked_mean(golden):
    workers = int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))
    data = np.random.default_rng(3).normal(size=(1001, 8)).astype(np.float32)
    golden.array(sum(part.sum(axis=0) for part in np.array_split(data, workers)) / len(data))


def test_validation_split(golden):
    np.random.seed(0)  # which the generator below doesn't use
    golden.array(np.sort(np.random.default_rng().permutation(50)[:10]))


def test_archive_digest(golden):
    golden.text(hashlib.sha256(gzip.compress(b"id,total\n1,9.5\n")).hexdigest())


def test_cache_key(golden, tmp_path):
    source = tmp_path / "kernel.cl"
    source.write_text("kernel void zero(global int *x) { *x = 0; }")
    golden.text(hashlib.sha256(bytes(source.resolve()) + source.read_bytes()).hexdigest()[:12])
