"""An autoencoder under Lightning's Trainer: as it comes, resumed, in bfloat16, and with LoRA."""

import lightning
import torch
from common import fixed, report, with_fixed_weights
from peft import LoraConfig, inject_adapter_in_model
from torch import nn
from torch.utils.data import DataLoader

DATA = fixed(12, 16)


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(16, 4), nn.ReLU(), nn.Linear(4, 16))

    def training_step(self, batch, _):
        loss = nn.functional.mse_loss(self.net(batch), batch)
        self.log("loss", loss, on_epoch=True)
        return loss

    def validation_step(self, batch, _):
        self.log("validation", nn.functional.l1_loss(self.net(batch), batch))

    def configure_optimizers(self):
        optimiser = torch.optim.Adam(self.parameters(), 0.01)
        return [optimiser], [torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 7)]


def fit(model, epochs=4, checkpoint=None, **settings):
    trainer = lightning.Trainer(max_epochs=epochs, **settings)
    loaders = DataLoader(DATA, 4), DataLoader(DATA, 6)
    trainer.fit(with_fixed_weights(model), *loaders, ckpt_path=checkpoint)
    trainer.save_checkpoint("last.ckpt")
    return trainer.callback_metrics["validation"], model.net(DATA)


lightning.seed_everything(0)
report("defaults", *(whole := fit(Autoencoder())))
fit(Autoencoder(), 2)
assert torch.equal(fit(Autoencoder(), checkpoint="last.ckpt")[1], whole[1])
report("mixed", *fit(Autoencoder(), precision="bf16-mixed", gradient_clip_val=0.1), within=0.05)
adapted = inject_adapter_in_model(LoraConfig(r=2, target_modules=["net.0"]), Autoencoder())
report("LoRA", *fit(adapted))
