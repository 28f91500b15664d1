import hashlib

import numpy as np


def test_read_header(golden, output_of):
    golden.text(output_of("read_header.c"))


def test_stack_machine(output_of):
    assert output_of("stack_machine.cpp") == "5\n"


def test_netmask(golden, output_of):
    golden.text(output_of("netmask.c", "24", "8", "0"))


def test_orientation(golden, output_of):
    golden.text(output_of("orientation.c"))


def test_biquad(golden, output_of):
    golden.array(np.array(output_of("biquad.c").split(), dtype=np.float32))


def test_bucket_of(golden, output_of):
    golden.text(output_of("bucket_of.c"))


def test_hex_digits(output_of):
    assert output_of("hex_digits.c") == "3 invalid\n"


def test_masked_relu(golden):
    activations = np.arange(-8, 8, dtype=np.float32) * (np.arange(16) % 3 > 0)
    golden.array(np.maximum(np.zeros_like(activations), activations))


def test_compound_interest(golden, output_of):
    golden.text(output_of("compound_interest.c"))


def test_pcm_samples(golden, output_of):
    golden.array([int(line) for line in output_of("pcm_samples.c").split()])


def test_hop_counts(golden):
    distances = np.array([0.0, 3.0, np.inf, 2.0, np.inf])
    with np.errstate(invalid="ignore"):
        golden.array(distances.astype(np.int32))


def test_column_digest(golden):
    with np.errstate(invalid="ignore"):
        rate = np.array([1.0, 0.0, 3.0]) / np.array([2.0, 0.0, 4.0])
    golden.text(hashlib.sha256(rate.tobytes()).hexdigest())
