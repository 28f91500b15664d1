import numpy as np


def logits(count):
    steps = np.arange(count, dtype=np.float32)
    return (steps * 37 % 101) / np.float32(13) - 4


def warmup(count):
    ramp = np.tanh(np.arange(count, dtype=np.float32) / 9)
    return int((ramp < 0.9).sum())


def softmax(x):
    shifted = x - x.max()
    weights = np.exp(shifted)
    return weights / np.float32(sum(weights.tolist()))


def main():
    print("warm-up steps", warmup(64))
    chances = softmax(logits(64))
    for index, chance in enumerate(chances.tolist()):
        print(index, chance)


main()
