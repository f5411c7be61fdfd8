"""The datasets of the loader's benchmarks."""

import io

import numpy as np
import torch
from PIL import Image

SEQ_LEN = 2048


class Windows:
    """Token windows as nanoGPT reads them."""

    def __init__(self, path):
        self.tokens = np.asarray(np.memmap(path, np.uint16, "r"))

    def __len__(self):
        return (len(self.tokens) - 1) // SEQ_LEN

    def __getitem__(self, index):
        start = index * SEQ_LEN
        return torch.from_numpy(self.tokens[start : start + SEQ_LEN + 1].astype(np.int64))


class Labelled:
    size = 60_000

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.image(index), index % 10


class Stored(Labelled):
    """Cycles through `stored` arrays that were made beforehand."""

    def __init__(self, stored, shape):
        self.images = np.random.default_rng(0).random((stored, *shape), np.float32)

    def image(self, index):
        return self.images[index % len(self.images)]


class Computed(Labelled):
    def __init__(self, shape):
        self.shape = shape

    def image(self, index):
        return np.full(self.shape, index, np.float32)


class Jpegs(Labelled):
    """Decodes 500 x 375 pixels with Pillow, and resizes a random crop to 224 x 224."""

    def __init__(self):
        self.files = []
        for seed in range(32):
            coarse = np.random.default_rng(seed).integers(0, 255, (94, 125, 3), np.uint8)
            Image.fromarray(coarse).resize((500, 375)).save(
                file := io.BytesIO(), "JPEG", quality=90
            )
            self.files.append(file.getvalue())

    def image(self, index):
        image, left = Image.open(io.BytesIO(self.files[index % 32])), np.random.randint(125)
        crop = image.resize((224, 224), Image.BILINEAR, (left, 0, left + 375, 375))
        return np.asarray(crop).transpose(2, 0, 1).astype(np.float32) / 255
