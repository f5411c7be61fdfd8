import lightning
import torch
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


model = Model()
trainer = lightning.Trainer(
    accelerator="cpu", strategy="ddp", num_nodes=2, devices=1, max_epochs=1, barebones=True
)
trainer.fit(model, DataLoader(torch.randn(64, 4), batch_size=8))
weights = sum(p.sum().item() for p in model.parameters())
print(f"rank {trainer.global_rank} of {trainer.world_size}: weights {weights}")
