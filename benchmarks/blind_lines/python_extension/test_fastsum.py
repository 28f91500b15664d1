import fastsum


def signature(text):
    data = text.encode()
    return [fastsum.rolling(data[at : at + 8]) for at in range(0, len(data), 8)]


def test_signature(golden):
    golden.text(str(signature("plain start, then Grüße aus Köln\r\n")))
