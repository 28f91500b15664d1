"""Train a small transformer for 100 steps. It is plain PyTorch, and knows nothing of isoarch.

python -m isoarch_kernels.torch train.py
"""

import hashlib

import torch
from torch import nn

TEXT = b"the quick brown fox jumps over the lazy dog. pack my box with five dozen liquor jugs. "
STEPS, BATCH, LENGTH, WIDTH = 100, 8, 16, 16


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.letters, self.places = nn.Embedding(128, WIDTH), nn.Embedding(LENGTH, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, 0.1, "gelu", batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(WIDTH, 128)

    def forward(self, letters):
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH)
        return self.head(self.layers(self.letters(letters) + self.places.weight, mask))


def train():
    """The loss before each step, and the final weights as one vector."""
    torch.manual_seed(0)
    model, text, losses = Transformer(), torch.tensor(list(TEXT)), []
    optimiser = torch.optim.AdamW(model.parameters(), 1e-2)
    for _ in range(STEPS):
        batch = text[torch.randint(len(text) - LENGTH, (BATCH, 1)) + torch.arange(LENGTH + 1)]
        loss = nn.functional.cross_entropy(model(batch[:, :-1]).mT, batch[:, 1:])
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        losses.append(loss.item())
    return losses, nn.utils.parameters_to_vector(model.parameters()).detach()


if __name__ == "__main__":
    losses, weights = train()
    digest = hashlib.sha256(weights.numpy().astype("<f4")).hexdigest()
    print(f"loss {losses[0]:.4f} to {losses[-1]:.4f}, weights {digest[:16]}")
