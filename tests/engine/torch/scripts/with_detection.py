"""pipeline() for detection, and the loss that trains it, on a tiny DETR."""

import torch
from common import fixed, report, with_fixed_weights
from PIL import Image
from transformers import (
    DetrConfig,
    DetrForObjectDetection,
    DetrImageProcessorPil,
    ResNetConfig,
    pipeline,
)

backbone = ResNetConfig(
    embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
)
sizes = {"layers": 1, "ffn_dim": 16, "attention_heads": 2}
sizes = {f"{side}_{name}": n for name, n in sizes.items() for side in ("encoder", "decoder")}
config = DetrConfig(backbone_config=backbone, d_model=16, num_queries=4, num_labels=3, **sizes)
model = with_fixed_weights(DetrForObjectDetection(config)).eval()
processor = DetrImageProcessorPil(size={"shortest_edge": 48, "longest_edge": 64})
picture = Image.fromarray((fixed(60, 80, 3) * 127 + 128).byte().numpy())

found = pipeline("object-detection", model, image_processor=processor)(picture, threshold=0)
report("objects", [x["score"] for x in found], *(f"{x['label']} {x['box']}" for x in found))

labels = [{"class_labels": torch.tensor([0, 2]), "boxes": fixed(2, 4) * 0.2 + 0.4}]
loss = model(**processor(picture, return_tensors="pt"), labels=labels).loss
loss.backward()
report("loss", loss, model.class_labels_classifier.bias.grad, within=1e-3)
