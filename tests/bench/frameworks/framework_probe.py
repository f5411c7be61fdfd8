"""Fine-tunes a model, and logs "TIME ATTEMPT STEP" for each step to FOLDER/steps.

Usage: framework_probe.py FRAMEWORK ours|peer MODEL FOLDER STEPS KILL_AFTER. Both sides save at that
step, and are killed as the next begins. The peer resumes from the framework's own checkpoint; for
JAX, which has none, that is a pickle.
"""

import os
import sys
import time
from pathlib import Path

framework, side, name, folder = sys.argv[1:5]
steps, kill_after = map(int, sys.argv[5:])
is_ours, attempt = side == "ours", int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))
if is_ours:
    import rankwise

    checkpoints = rankwise.Checkpoints(f"{folder}/ours", snapshot_every=kill_after or None)


def log(step):
    with open(f"{folder}/steps", "a") as file:
        print(time.time(), attempt, step, file=file)


def before_step(done):
    if kill_after and (attempt, done) == (0, kill_after):
        time.sleep(20)  # a real job has trained for long enough to be warm
        log(-1)
        os.kill(os.getpid(), 9)


def with_hugging_face():
    import torch
    import transformers

    class Logger(transformers.TrainerCallback):
        def on_step_begin(self, args, state, *_, **__):
            before_step(state.global_step)

        def on_step_end(self, args, state, *_, **__):
            log(state.global_step)
            if state.global_step == steps:
                os._exit(0)

    rows = [{"input_ids": row, "labels": row} for row in torch.randint(50000, (999, 32))]
    saves = {"save_steps": kill_after} if kill_after and not is_ours else {"save_strategy": "no"}
    args = transformers.TrainingArguments(
        folder, per_device_train_batch_size=2, use_cpu=True, **saves
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    trainer = transformers.Trainer(model, args, None, rows, callbacks=[Logger])
    if is_ours:
        rankwise.attach(trainer, checkpoints)
    trainer.train(resume_from_checkpoint=attempt > 0)


def with_lightning():
    import lightning
    import torch
    import transformers

    class Model(lightning.LightningModule):
        def training_step(self, batch):
            before_step(self.global_step)
            return self.network(batch, labels=batch).loss

        def on_train_batch_end(self, *_):
            log(self.global_step)
            if self.global_step == steps:
                os._exit(0)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), 5e-5, fused=True)

    model, saves = Model(), bool(kill_after and not is_ours)
    model.network = transformers.AutoModelForCausalLM.from_pretrained(name).train()
    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "last", every_n_train_steps=kill_after
    )
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=1,
        logger=False,
        enable_checkpointing=saves,
        callbacks=[saver] * saves,
    )
    if is_ours:
        rankwise.attach(trainer, checkpoints)
    loader = torch.utils.data.DataLoader(torch.randint(50000, (999, 32)), 2)
    trainer.fit(model, loader, ckpt_path=f"{folder}/last.ckpt" if saves and attempt else None)


def with_jax():
    import pickle

    import jax
    import optax
    from safetensors.flax import load_file

    sys.path.append(str(Path(__file__).parents[3] / "examples/jax"))
    from model import loss_of

    jax.config.update("jax_compilation_cache_dir", f"{folder}/compiled")
    optimizer, file = optax.adamw(5e-5), Path(folder, "state.pickle")

    def train_step(state, batch):
        updates, moments = optimizer.update(jax.grad(loss_of)(state[0], batch), state[1], state[0])
        return optax.apply_updates(state[0], updates), moments

    train_step, done = jax.jit(train_step, donate_argnums=0), kill_after * attempt

    def begin():
        found = load_file(f"{name}/model.safetensors").items()
        weights = {
            k.removeprefix("transformer."): v for k, v in found if not k.endswith(".attn.bias")
        }
        return weights, optimizer.init(weights)

    if file.exists():
        state = jax.device_put(pickle.loads(file.read_bytes()))
    else:
        state = jax.eval_shape(begin) if is_ours and checkpoints.latest else begin()
    if is_ours:
        held = checkpoints.track(state, "state")
        checkpoints.resume()
        state = held.value
    for step in range(done + 1, steps + 1):
        before_step(step - 1)
        state = jax.block_until_ready(train_step(state, jax.numpy.ones((2, 32), int)))
        log(step)
        if is_ours:
            held.value = state
            rankwise.ProcessState().report(step)
            checkpoints.snapshot(step)
        elif step == kill_after:
            file.write_bytes(pickle.dumps(jax.device_get(state)))
    os._exit(0)


globals()[f"with_{framework}"]()
