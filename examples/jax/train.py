"""Fine-tunes distilgpt2 with JAX, and resumes after any fault. It needs no PyTorch."""

import argparse
import functools
import hashlib
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import jax
import numpy as np
import optax
from huggingface_hub import hf_hub_download
from model import loss_of
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import rankwise

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
parser.add_argument("--text", type=Path, help="default: the pages of Python's help()")
parser.add_argument("--output", default="output")
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--length", type=int, default=128, help="tokens in a sample")
options = parser.parse_args()
text = options.text.read_text("utf-8") if options.text else "\n".join(topics.values())

rankwise.jax.initialize()
process = rankwise.ProcessState()
mesh = jax.sharding.Mesh(jax.devices(), "data")
by_rows = jax.NamedSharding(mesh, jax.P("data"))
everywhere = jax.NamedSharding(mesh, jax.P())
optimizer = optax.adamw(5e-5)


def model_file(name: str) -> str:
    folder = Path(options.model)
    return str(folder / name) if folder.is_dir() else hf_hub_download(options.model, name)


@functools.partial(jax.jit, donate_argnums=0, out_shardings=everywhere)
def train_step(state: Any, batch: jax.Array) -> tuple[Any, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(state["weights"], batch)
    updates, moments = optimizer.update(gradients, state["moments"], state["weights"])
    return {"weights": optax.apply_updates(state["weights"], updates), "moments": moments}, loss


tokens = np.array(Tokenizer.from_file(model_file("tokenizer.json")).encode(text).ids, np.int32)
rows = tokens[: len(tokens) - len(tokens) % options.length].reshape(-1, options.length)
loader = rankwise.DataLoader(rows, 2 * jax.local_device_count(), shuffle=True, drop_last=True)
pretrained = {
    name.removeprefix("transformer."): jax.make_array_from_process_local_data(everywhere, array)
    for name, array in load_file(model_file("model.safetensors")).items()
    if not name.endswith(".attn.bias")  # a mask
}
first = {
    "weights": pretrained,
    "moments": jax.jit(optimizer.init, out_shardings=everywhere)(pretrained),
}

checkpoints = rankwise.Checkpoints(options.output)
checkpoints.track(loader)
state = checkpoints.track(first, "state")
del first, pretrained
saved = checkpoints.resume()
step = saved.step if saved else 0

while step < options.steps:
    for batch in loader:
        batch = jax.make_array_from_process_local_data(by_rows, batch)
        state.value, loss = train_step(state.value, batch)
        step += 1
        process.report(step, options.steps, loss=loss)
        process.print(f"step {step} loss {loss:.3f}")
        stopping = process.should_stop()
        checkpoints.snapshot(step)
        if stopping:
            raise SystemExit(0)
        if step == options.steps:
            break

weights = hashlib.sha256()
for array in jax.tree.leaves(state.value["weights"]):
    weights.update(np.asarray(array))
process.print(f"weights {weights.hexdigest()[:16]}")
