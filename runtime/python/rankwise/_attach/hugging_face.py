"""`attach` for Hugging Face's Trainer, through a callback and three of its public methods."""

import dataclasses
import functools
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import accelerate
import transformers
from transformers.trainer_callback import ExportableState

from rankwise import _core
from rankwise._attach.feeds import Feed, ReplayFeed, State, feed_for
from rankwise._attach.training import Place, Training, refuse, require_release

# These come from the arguments and the rank, and not from the training so far.
_GIVEN_ANEW = (
    *("max_steps", "num_train_epochs", "logging_steps", "eval_steps", "save_steps"),
    *("train_batch_size", "is_local_process_zero", "is_world_process_zero"),
)
_LOSS_SUMS = ("_tr_loss", "_total_loss_scalar", "_globalstep_last_logged", "current_flos")
_PAST_EVERY_EPOCH = 10**40


def install(trainer: Any, place: Place | None, _package: str) -> object:
    require_release("transformers", transformers.__version__, (5, 3), 6)
    _require_exactness(trainer)
    return Attachment(trainer, place or os.path.join(trainer.args.output_dir, "rankwise"))


def _require_exactness(trainer: Any) -> None:
    args, optimizer = trainer.args, str(trainer.args.optim).lower()
    kind = trainer.accelerator.distributed_type.value
    if kind in ("DEEPSPEED", "MEGATRON_LM", "XLA"):
        refuse(f"a training under {kind}", "use DDP or FSDP")
    if getattr(trainer.accelerator.parallelism_config, "non_data_parallel_size", 1) > 1:
        refuse("tensor, context or sequence parallelism", "use DDP or FSDP")
    if args.auto_find_batch_size:
        refuse("auto_find_batch_size", "give the batch size that it found")
    if "layerwise" in optimizer or "lomo" in optimizer:
        refuse(f"the optimizer {args.optim}, which steps in the backward pass,")
    # TRL's online trainers keep what they have generated for this many batches.
    kept = (getattr(args, "steps_per_generation", None) or 1) * getattr(args, "num_iterations", 1)
    if args.gradient_accumulation_steps % kept:
        refuse("steps_per_generation and num_iterations that span several optimizer steps")


class Attachment(transformers.TrainerCallback):
    def __init__(self, trainer: Any, place: Place) -> None:
        self._trainer, self._place = trainer, place
        self._epoch_iterator: object = None
        self._losses: list[Any] = []
        for name in ("train", "get_batch_samples", "training_step"):
            original = getattr(trainer, name)
            wrapper = functools.partial(getattr(self, f"_{name}"), original)
            setattr(trainer, name, functools.update_wrapper(wrapper, original))

    def _train(
        self,
        train: Any,
        resume_from_checkpoint: Any = None,
        trial: Any = None,
        *more: Any,
        **named: Any,
    ) -> Any:
        trainer, args = self._trainer, self._trainer.args
        if trial is not None:
            refuse("a hyperparameter search", "run each trial as a job of its own")
        self._training = Training(
            self._place, (args.process_index, args.world_size), self._describe, self._restore
        )
        self._limits = [args.max_steps, args.num_train_epochs]
        # First, so that the other callbacks begin with what was restored.
        trainer.callback_handler.callbacks.insert(0, self)
        if self._training.saved is None:
            if resume_from_checkpoint is True and not _has_checkpoint(args.output_dir):
                resume_from_checkpoint = None
            return train(resume_from_checkpoint, None, *more, **named)
        # The Trainer finds its place from a checkpoint's state. It gets a folder with nothing else.
        trainer._load_from_checkpoint = lambda *_: None
        try:
            with tempfile.TemporaryDirectory() as folder:
                self._first_state(self._training.saved).save_to_json(f"{folder}/trainer_state.json")
                args.eval_on_start = args.ignore_data_skip = False
                return train(folder, None, *more, **named)
        finally:
            del trainer._load_from_checkpoint

    def _first_state(self, saved: State) -> Any:
        args, framework = self._trainer.args, saved["framework"]
        is_over = self._training.has_finished(self._limits)
        state = transformers.TrainerState(
            global_step=_PAST_EVERY_EPOCH if is_over else framework["position"],
            train_batch_size=args.train_batch_size,
        )
        state.compute_steps(args, framework["max_steps"])
        return state

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        trainer, self._loader = self._trainer, given["train_dataloader"]
        self._feed = _feed_of(self._loader)
        sizes = trainer.set_initial_training_values(args, self._loader)
        self._steps_per_epoch = sizes[1]
        is_sized = transformers.trainer_utils.has_length(self._loader)
        # Where the Trainer believes itself to be: it counts on every epoch being whole.
        self._epoch, self._steps_in_epoch = divmod(state.global_step, self._steps_per_epoch)
        if args.ignore_data_skip:
            self._steps_in_epoch = 0
        settings = {"batch size over all ranks": sizes[4]}
        if is_sized:
            settings["number of steps in an epoch"] = self._steps_per_epoch
        optimizer = trainer.optimizer
        while isinstance(optimizer, accelerate.optimizer.AcceleratedOptimizer):
            optimizer = optimizer.optimizer
        self._training.begin(trainer.model, [optimizer], self._feed, settings)

    def _get_batch_samples(self, get: Any, epoch_iterator: Any, *more: Any, **named: Any) -> Any:
        if epoch_iterator is not self._epoch_iterator:
            if self._epoch_iterator is not None:
                self._epoch, self._steps_in_epoch = self._epoch + 1, 0
            self._epoch_iterator, self._batches = epoch_iterator, self._begin_epoch()
        self._training.between_steps(self._trainer.state.global_step)
        self._steps_in_epoch += 1
        return get(self._batches, *more, **named)

    def _begin_epoch(self) -> Iterator[Any]:
        loader, args = self._loader, self._trainer.args
        shards = getattr(loader, "batch_sampler", None)
        for part in (loader, getattr(shards, "batch_sampler", None)):
            if part is not None and hasattr(part, "set_epoch"):
                part.set_epoch(self._epoch)
        if getattr(loader, "rng_types", None):
            accelerate.utils.synchronize_rng_states(loader.rng_types, loader.synchronized_generator)
        skip = self._steps_in_epoch * args.gradient_accumulation_steps
        batches = self._training.epoch(self._feed, self._epoch, skip)
        device = getattr(loader, "device", None)
        return (accelerate.utils.send_to_device(b, device) for b in batches) if device else batches

    def _training_step(self, step: Any, *more: Any, **named: Any) -> Any:
        loss = step(*more, **named)
        self._losses.append(loss.detach())
        return loss

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._epoch_iterator is None:
            refuse(f"{type(self._trainer).__name__}, which has a training loop of its own,")
        losses, self._losses = self._losses, []
        self._training.report(state.global_step, state.max_steps, loss=sum(losses))

    def on_prediction_step(self, *_: Any, **_named: Any) -> None:
        _core.note_alive()

    def on_evaluate(
        self, args: Any, state: Any, control: Any, metrics: Any = None, **_: Any
    ) -> None:
        if "eval_loss" in (metrics or {}) and self._epoch_iterator is not None:
            self._training.report(
                state.global_step, state.max_steps, eval_loss=metrics["eval_loss"]
            )

    def on_save(self, *_: Any, **_named: Any) -> None:
        self._training.wants_snapshot = True

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        # The summary is the last hook before load_best_model_at_end replaces the weights.
        if "train_runtime" in (logs or {}):
            summary = state.log_history.pop()  # a second run makes its own
            self._training.end(state.global_step, self._limits)
            state.log_history.append(summary)

    def _stateful_callbacks(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for callback in self._trainer.callback_handler.callbacks:
            if isinstance(callback, ExportableState) or hasattr(callback, "load_state_dict"):
                name = type(callback).__name__
                found[name + "'" * sum(key.rstrip("'") == name for key in found)] = callback
        return found

    def _describe(self) -> State:
        trainer, scaler = self._trainer, self._trainer.accelerator.scaler
        fields = (field.name for field in dataclasses.fields(trainer.state))
        return {
            "position": self._epoch * self._steps_per_epoch + self._steps_in_epoch,
            "max_steps": trainer.state.max_steps,
            "state": {
                name: getattr(trainer.state, name) for name in fields if name not in _GIVEN_ANEW
            },
            "sums": {name: float(getattr(trainer, name)) for name in _LOSS_SUMS},
            "scheduler": trainer.lr_scheduler.state_dict(),
            "scaler": scaler and scaler.state_dict(),
            "callbacks": {
                name: callback.state()["attributes"]
                if isinstance(callback, ExportableState)
                else callback.state_dict()
                for name, callback in self._stateful_callbacks().items()
            },
        }

    def _restore(self, saved: State) -> None:
        trainer, state, sums = self._trainer, self._trainer.state, saved["sums"]
        vars(state).update(saved["state"])
        state.compute_steps(trainer.args, state.max_steps)
        trainer._tr_loss.fill_(sums["_tr_loss"])
        trainer._total_loss_scalar, trainer.current_flos = (
            sums["_total_loss_scalar"],
            sums["current_flos"],
        )
        trainer._globalstep_last_logged = int(sums["_globalstep_last_logged"])
        trainer.lr_scheduler.load_state_dict(saved["scheduler"])
        if saved["scaler"] and trainer.accelerator.scaler:
            trainer.accelerator.scaler.load_state_dict(saved["scaler"])
        for name, callback in self._stateful_callbacks().items():
            if isinstance(callback, ExportableState):
                vars(callback).update(saved["callbacks"].get(name, {}))
                state.stateful_callbacks.setdefault(type(callback).__name__, callback.state())
            elif name in saved["callbacks"]:
                callback.load_state_dict(saved["callbacks"][name])


def _has_checkpoint(folder: str) -> bool:
    return os.path.isdir(folder) and bool(transformers.trainer_utils.get_last_checkpoint(folder))


def _feed_of(loader: Any) -> Feed:
    """accelerate's wrappers fetch one batch ahead, so the feed reads the loader inside."""
    if issubclass(type(loader), accelerate.data_loader.DataLoaderDispatcher):
        return ReplayFeed(loader)
    if issubclass(type(loader), accelerate.data_loader.DataLoaderShard):
        loader = loader.base_dataloader
    return feed_for(
        vars(loader).get("_rankwise", loader) if hasattr(loader, "__dict__") else loader
    )
