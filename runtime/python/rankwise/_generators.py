"""The global generators of `random`, NumPy and torch behind one interface.

None of this imports NumPy or torch. A state for a library that is not loaded yet waits for it.
"""

import json
import random
import sys
from abc import ABC, abstractmethod
from typing import Any

from rankwise._import_hook import after_import

# A seed (int), a saved state (str), a library's own state object, or None for "never seeded".
State = Any


class GlobalGenerator(ABC):
    name: str
    module: str

    def __init__(self) -> None:
        self._waiting: State = None

    def get(self) -> State:
        return self._read() if self._is_ready() else self._waiting

    def set(self, state: State) -> None:
        self._waiting = state
        if self._is_imported():
            self._apply_waiting()
        elif state is not None:
            after_import(self.module, self._apply_waiting)

    def to_json(self, state: State) -> int | str | None:
        if state is None or isinstance(state, int | str):
            return state
        return self._encode(state)

    def _apply_waiting(self) -> None:
        if isinstance(self._waiting, int):
            self._seed(self._waiting)
        elif isinstance(self._waiting, str):
            self._write(self._decode(self._waiting))
        elif self._waiting is not None:
            self._write(self._waiting)

    def _is_imported(self) -> bool:
        return sys.modules.get(self.module) is not None

    def _is_ready(self) -> bool:
        return self._is_imported()

    @property
    def _library(self) -> Any:
        return sys.modules[self.module]

    @abstractmethod
    def _seed(self, seed: int) -> None: ...
    @abstractmethod
    def _read(self) -> State: ...
    @abstractmethod
    def _write(self, state: State) -> None: ...
    @abstractmethod
    def _encode(self, state: State) -> str: ...
    @abstractmethod
    def _decode(self, text: str) -> State: ...


class PythonGenerator(GlobalGenerator):
    name = module = "random"

    def _seed(self, seed: int) -> None:
        random.seed(seed)

    def _read(self) -> State:
        return random.getstate()

    def _write(self, state: State) -> None:
        random.setstate(state)

    def _encode(self, state: State) -> str:
        return json.dumps(state)

    def _decode(self, text: str) -> State:
        version, words, gaussian = json.loads(text)
        return version, tuple(words), gaussian


class NumpyGenerator(GlobalGenerator):
    name = "numpy"
    module = "numpy.random"

    def _seed(self, seed: int) -> None:
        self._library.seed(seed)

    def _read(self) -> State:
        return self._library.get_state(legacy=False)

    def _write(self, state: State) -> None:
        self._library.set_state(state)

    def _encode(self, state: State) -> str:
        return json.dumps(state, default=lambda array: array.tolist())

    def _decode(self, text: str) -> State:
        return json.loads(text)


class TorchGenerator(GlobalGenerator):
    name = module = "torch"

    def _seed(self, seed: int) -> None:
        self._library.default_generator.manual_seed(seed)

    def _read(self) -> State:
        return self._library.get_rng_state()

    def _write(self, state: State) -> None:
        self._library.set_rng_state(state)

    def _encode(self, state: State) -> str:
        return bytes(state.tolist()).hex()

    def _decode(self, text: str) -> State:
        torch = self._library
        return torch.tensor(list(bytes.fromhex(text)), dtype=torch.uint8, device="cpu")


class TorchCudaGenerator(TorchGenerator):
    """Seeding does not start CUDA: torch keeps the seed until something does."""

    name = "torch.cuda"

    def _is_ready(self) -> bool:
        return self._is_imported() and bool(self._library.cuda.is_initialized())

    def _seed(self, seed: int) -> None:
        if self._library.backends.cuda.is_built():
            self._library.cuda.manual_seed_all(seed)

    def _read(self) -> State:
        return [generator.get_state() for generator in self._library.cuda.default_generators]

    def _write(self, state: State) -> None:
        cuda = self._library.cuda
        if cuda.is_available():
            # Left for later, a state would be overwritten by any seed that torch is keeping.
            cuda.init()
            for generator, saved in zip(cuda.default_generators, state, strict=True):
                generator.set_state(saved)

    # A rank may resume on another GPU, so the current one's state is saved and every one gets it.
    def _encode(self, state: State) -> str:
        return super()._encode(state[self._library.cuda.current_device()])

    def _decode(self, text: str) -> State:
        return [super()._decode(text)] * int(self._library.cuda.device_count())


HOST_GENERATORS = (PythonGenerator(), NumpyGenerator())
FRAMEWORK_GENERATORS = (TorchGenerator(), TorchCudaGenerator())
GENERATORS = (*HOST_GENERATORS, *FRAMEWORK_GENERATORS)
