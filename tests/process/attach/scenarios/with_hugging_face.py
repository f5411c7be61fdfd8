import common
import torch
import transformers
from common import ON_A_GPU, STATE, Noisy, Stream
from transformers.trainer_callback import ExportableState

import rankwise


class Model(torch.nn.Module):
    def __init__(self, dropout=0.2):
        super().__init__()
        self.layers = common.layers(dropout)

    def forward(self, x, labels):
        logits = self.layers(x)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


class Counts(transformers.TrainerCallback, ExportableState):
    def __init__(self, run):
        self.run, self.epochs, self.evaluations = run, 0, 0

    def on_epoch_begin(self, *_, **given):
        self.epochs += 1
        next(p for p in given["model"].parameters() if p.requires_grad).detach().mul_(0.9)

    def on_evaluate(self, *_, **__):
        self.evaluations += 1

    def on_optimizer_step(self, args, state, *_, **__):
        self.run.in_step(state.global_step)

    def state(self):
        return {"args": {}, "attributes": {"epochs": self.epochs, "evaluations": self.evaluations}}


def arguments(run, kind=transformers.TrainingArguments, **options):
    transformers.set_seed(1)
    usual = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 4}
    usual |= {"num_train_epochs": 2, "learning_rate": 0.05, "logging_steps": 2}
    usual |= {"save_strategy": "no", "disable_tqdm": True, "remove_unused_columns": False}
    return kind(str(run.folder), use_cpu=not ON_A_GPU, **usual | options)


def outcome(run, trainer):
    trainer.add_callback(counts := Counts(run))
    trainer.remove_callback(transformers.PrinterCallback)
    run.attach(trainer).train()
    STATE.wait_for_everyone()
    keys = ("step", "epoch", "loss", "eval_loss", "train_loss", "learning_rate")
    return {
        "weights": common.digest(trainer.model),
        "steps": trainer.state.global_step,
        "log": [[entry.get(key) for key in keys] for entry in trainer.state.log_history],
        "callback": counts.state(),
        "folders": sorted(path.name for path in run.folder.glob("checkpoint-*")),
    }


def train(run, data, loader=None, dropout=0.2, callbacks=None, **options):
    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(loader()) if loader else super().get_train_dataloader()

    args = arguments(run, **options)
    return outcome(run, Trainer(Model(dropout), args, None, data, Noisy(6), callbacks=callbacks))


def unchanged(run):
    return train(run, Noisy(noise=0), dropout=0)


def evaluation_and_saves(run):
    saves = {"save_strategy": "steps", "save_steps": 2, "save_total_limit": 2}
    best = {"load_best_model_at_end": True, "eval_on_start": True}
    return train(run, Noisy(), eval_strategy="steps", eval_steps=2, **saves, **best)


def early_stopping(run):
    callbacks = [transformers.EarlyStoppingCallback(2, early_stopping_threshold=9)]
    options = {"metric_for_best_model": "loss", "lr_scheduler_type": "reduce_lr_on_plateau"}
    return train(
        run, Noisy(), callbacks=callbacks, eval_strategy="epoch", num_train_epochs=9, **options
    )


def torch_workers(run):
    options = {"shuffle": True, "num_workers": 2, "persistent_workers": True}
    return train(run, None, lambda: torch.utils.data.DataLoader(Noisy(), 2, **options))


def our_loader(run):
    return train(run, None, lambda: rankwise.torch.DataLoader(Noisy(), 2, shuffle=True, seed=1))


def our_loader_with_a_sampler(run):
    sampler = torch.utils.data.RandomSampler(Noisy())
    return train(run, None, lambda: rankwise.torch.DataLoader(Noisy(), 2, sampler=sampler, seed=1))


def stream(run):
    return train(run, Stream(), max_steps=7, gradient_accumulation_steps=2)


def scaled_gradients(run):
    return train(run, Noisy(), fp16=True)


def accelerates_fsdp(run):
    return train(run, Noisy(), fsdp=True, fsdp_config={"version": 2})


def fsdp(run):
    from torch.distributed.fsdp import fully_shard

    args, model = arguments(run), Model()
    fully_shard(model)
    # accelerate wants a GPU for FSDP, so the model is sharded here, and must not be wrapped again.
    trainer = transformers.Trainer(model, args, None, Noisy())
    trainer.accelerator.prepare_model = lambda model, **_: model
    return outcome(run, trainer)


def lora_in_trl(run):
    import datasets
    import peft
    import tokenizers
    import trl

    args = arguments(run, trl.SFTConfig, bf16=False, gradient_checkpointing=False, loss_type="nll")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): n for n in range(16)}, "0"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="0")
    config = transformers.GPT2Config(
        vocab_size=16, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
    )
    data = datasets.Dataset.from_dict({"input_ids": torch.randint(1, 16, (22, 6)).tolist()})
    lora = peft.LoraConfig(r=2, lora_dropout=0.1, task_type="CAUSAL_LM")
    model = transformers.GPT2LMHeadModel(config)
    trainer = trl.SFTTrainer(model, args, None, data, processing_class=tokenizer, peft_config=lora)
    return outcome(run, trainer)


common.main(globals())
