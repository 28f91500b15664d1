"""pipeline() on small public models, which it downloads."""

import numpy as np
from common import report
from transformers import pipeline, set_seed

set_seed(0)
seconds = np.arange(16_000) / 16_000
sound = (np.sin(2 * np.pi * 220 * seconds) * np.exp(-3 * seconds)).astype(np.float32)

speech = pipeline("automatic-speech-recognition", "openai/whisper-tiny")
report(
    "Whisper's features",
    speech.feature_extractor(sound, sampling_rate=16_000).input_features[0][:, :99],
)
report("Whisper", speech(sound, generate_kwargs={"max_new_tokens": 4, "num_beams": 1})["text"])
speech = pipeline("automatic-speech-recognition", "facebook/wav2vec2-base-960h")
report("wav2vec2", speech(sound)["text"])
inputs = speech.feature_extractor(sound, sampling_rate=16_000, return_tensors="pt")
report("wav2vec2's logits", speech.model(**inputs).logits, within=1e-3)

(mood,) = pipeline(
    "text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
)("The bits agree.")
report("sentiment", mood["label"], mood["score"])
writer = pipeline("text-generation", "distilbert/distilgpt2")
report("greedy", writer("Once upon a", max_new_tokens=4, do_sample=False)[0]["generated_text"])
report("sampled", writer("Once upon a", max_new_tokens=4)[0]["generated_text"], within=None)
