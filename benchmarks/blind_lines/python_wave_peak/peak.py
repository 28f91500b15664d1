import array
import struct
import sys

CLIP = bytes.fromhex("401f0000 0400 1000 f0ff 2c01 38ff")


def header(data):
    rate, frames = struct.unpack_from("<IH", data)
    return rate, frames


def is_silent(data):
    words = memoryview(data).cast("H").tolist()
    return not any(words)


def samples(data):
    pcm = array.array("h", data)
    return [sample / 32768 for sample in pcm]


def main():
    rate, frames = header(CLIP)
    body = CLIP[6:]
    if is_silent(body):
        sys.exit("silence")
    peak = max(abs(sample) for sample in samples(body))
    print(f"{frames} frames at {rate} Hz, peak {peak:.4f}")


main()
