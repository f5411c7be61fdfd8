"""Fine-tunes distilgpt2 with Hugging Face's Trainer. One line makes it survive faults."""

import argparse
import hashlib
from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import rankwise

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
parser.add_argument("--text", type=Path, help="default: the pages of Python's help()")
parser.add_argument("--output", default="output")
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--length", type=int, default=128, help="tokens in a sample")
options = parser.parse_args()
text = options.text.read_text("utf-8") if options.text else "\n".join(topics.values())

tokens = torch.tensor(AutoTokenizer.from_pretrained(options.model)(text, verbose=False).input_ids)
rows = [{"input_ids": r, "labels": r} for r in tokens.unfold(0, options.length, options.length)]
model = AutoModelForCausalLM.from_pretrained(options.model)
arguments = TrainingArguments(
    options.output,
    max_steps=options.steps,
    per_device_train_batch_size=2,
    logging_steps=1,
    disable_tqdm=True,
    use_cpu=not torch.cuda.is_available(),
)
trainer = Trainer(model, arguments, train_dataset=rows)

rankwise.attach(trainer)

trainer.train()
trainer.save_model()
weights = hashlib.sha256()
for parameter in model.parameters():
    weights.update(parameter.detach().cpu().numpy())
rankwise.ProcessState().print(f"weights {weights.hexdigest()[:16]}")
