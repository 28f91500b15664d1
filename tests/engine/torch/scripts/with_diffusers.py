"""Denoising with each of the common schedulers, and a step of training."""

import diffusers
import torch
from common import fixed, report, with_fixed_weights

blocks = {
    "down_block_types": ["DownBlock2D", "AttnDownBlock2D"],
    "up_block_types": ["AttnUpBlock2D", "UpBlock2D"],
}
model = diffusers.UNet2DModel(
    8, block_out_channels=[8, 8], layers_per_block=1, norm_num_groups=4, **blocks
)
with_fixed_weights(model)
KARRAS = {"use_karras_sigmas": True}
SCHEDULERS = [
    *[(name, {}) for name in ("DDIM", "PNDM", "EulerDiscrete", "HeunDiscrete", "LMSDiscrete")],
    *[(f"{name}Multistep", {}) for name in ("DPMSolver", "UniPC", "DEIS")],
    *[(name, KARRAS) for name in ("EulerDiscrete", "DPMSolverMultistep", "KDPM2Discrete")],
    *[(name, {}) for name in ("DPMSolverSinglestep", "FlowMatchEulerDiscrete", "EDMEuler")],
    ("UniPCMultistep", {"solver_order": 3}),
    ("DDIM", {"beta_schedule": "squaredcos_cap_v2", "thresholding": True}),
    ("EulerDiscrete", {"use_exponential_sigmas": True}),
]
DRAWING = [(name, {}) for name in ("DDPM", "EulerAncestralDiscrete", "LCM")]

torch.manual_seed(0)
for name, settings in SCHEDULERS + DRAWING:
    scheduler = getattr(diffusers, f"{name}Scheduler")(**settings)
    scheduler.set_timesteps(5)
    x = fixed(1, 3, 8, 8) * getattr(scheduler, "init_noise_sigma", 1)
    scaled = getattr(scheduler, "scale_model_input", lambda x, _: x)
    for t in scheduler.timesteps:
        with torch.no_grad():
            x = scheduler.step(model(scaled(x, t), t).sample, t, x).prev_sample
    report(f"{name} {settings}", x, within=1e-3 if (name, settings) in SCHEDULERS else None)

noise, steps = fixed(2, 3, 8, 8, seed=1), torch.tensor([10, 900])
noisy = diffusers.DDPMScheduler().add_noise(fixed(2, 3, 8, 8), noise, steps)
torch.nn.functional.mse_loss(model(noisy, steps).sample, noise).backward()
report("training", model.conv_in.weight.grad, within=1e-3)
images = diffusers.DDPMPipeline(model, diffusers.DDPMScheduler())(
    num_inference_steps=2, output_type="np"
)
report("pipeline", images.images, within=None)
