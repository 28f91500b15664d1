"""message.bin was compressed on x86_64, by PyTorch inside same_bits(). This needs no PyTorch."""

from pathlib import Path

import compressor

HERE = Path(__file__).parent


def test_the_message_decompresses(golden):
    assert compressor.PROGRAM.exists(), "run `python compressor.py export` first"
    text = compressor.decompress((HERE / "message.bin").read_bytes(), "exported")
    assert text == (HERE / "message.txt").read_text()
    golden.text(text)
