"""Metrics of each domain, updated batch by batch."""

import torch
import torchmetrics as m
from common import fixed, report
from torch.utils._pytree import tree_leaves
from torchmetrics import audio, clustering, image, retrieval, segmentation, text
from torchmetrics.image.fid import FrechetInceptionDistance

scores, labels = fixed(40, 4).softmax(-1), (fixed(40, seed=1) * 2 + 2).long()
x, y = fixed(40) + 2, fixed(40) + fixed(40, seed=2) * 0.3 + 2
pictures = fixed(2, 3, 24, 24) * 0.5 + 0.5
CLASSES = "Accuracy F1Score Precision Recall AUROC AveragePrecision ConfusionMatrix CohenKappa"
CLASSES += " MatthewsCorrCoef JaccardIndex CalibrationError ROC HingeLoss"
NUMBERS = "MeanSquaredError MeanAbsoluteError R2Score PearsonCorrCoef SpearmanCorrCoef"
NUMBERS += " ExplainedVariance KendallRankCorrCoef LogCoshError"
CASES = [
    *[
        (getattr(m, name)(task="multiclass", num_classes=4), scores, labels)
        for name in CLASSES.split()
    ],
    *[(getattr(m, name)(task="binary"), scores[:, 0], labels % 2) for name in CLASSES.split()],
    *[(getattr(m, name)(), x, y) for name in NUMBERS.split()],
    (m.MeanMetric(), x),
    (m.KLDivergence(), scores, scores.flip(0)),
    (image.PeakSignalNoiseRatio(1.0), pictures, pictures * pictures),
    (image.StructuralSimilarityIndexMeasure(), pictures, pictures * pictures),
    (audio.ScaleInvariantSignalNoiseRatio(), x, y),
    (audio.SignalDistortionRatio(filter_length=4), x, y),
    (clustering.MutualInfoScore(), scores.argmax(-1), labels),
    (retrieval.RetrievalNormalizedDCG(), x, labels, torch.arange(40) % 3),
    (
        segmentation.MeanIoU(2, input_format="index"),
        (pictures[0] > 0.5).long(),
        (pictures[1] > 0.5).long(),
    ),
    (text.Perplexity(), scores[None], labels[None]),
    (text.BLEUScore(2), ["the bits agree today"], [["the bits agree"]]),
]

for metric, *batch in CASES:
    metric.update(*batch)
    report(type(metric).__name__, *tree_leaves([metric(*batch), metric.compute()]))

features = torch.nn.Flatten()
features.num_features = 12
distance = FrechetInceptionDistance(features, input_img_size=(3, 2, 2))
for is_real in (True, False):
    distance.update(fixed(20, 3, 2, 2, seed=int(is_real)), real=is_real)
report("FrechetInceptionDistance", distance.compute())
