"""Fine-tunes distilgpt2 with Lightning. One line makes it survive faults."""

import argparse
import hashlib
from pathlib import Path
from pydoc_data.topics import topics

import lightning
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import rankwise


class LanguageModel(lightning.LightningModule):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = AutoModelForCausalLM.from_pretrained(name).train()

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        loss: torch.Tensor = self.network(batch[0], labels=batch[0]).loss
        self.print(f"step {self.global_step + 1} loss {loss:.3f}")
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 5e-5, fused=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
parser.add_argument("--text", type=Path, help="default: the pages of Python's help()")
parser.add_argument("--output", default="output")
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--length", type=int, default=128, help="tokens in a sample")
options = parser.parse_args()
text = options.text.read_text("utf-8") if options.text else "\n".join(topics.values())

lightning.seed_everything(42)
state = rankwise.ProcessState()
tokens = torch.tensor(AutoTokenizer.from_pretrained(options.model)(text, verbose=False).input_ids)
rows = torch.utils.data.TensorDataset(tokens.unfold(0, options.length, options.length))
model = LanguageModel(options.model)
trainer = lightning.Trainer(
    default_root_dir=options.output,
    max_steps=options.steps,
    devices=state.local_world_size,
    num_nodes=state.world_size // state.local_world_size,
    enable_progress_bar=False,
)

rankwise.attach(trainer)

trainer.fit(model, torch.utils.data.DataLoader(rows, batch_size=2, shuffle=True))
weights = hashlib.sha256()
for parameter in model.parameters():
    weights.update(parameter.detach().cpu().numpy())
state.print(f"weights {weights.hexdigest()[:16]}")
