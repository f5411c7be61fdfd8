import math

import torch

ARMS = 5


def spirals(count: int = 16384) -> torch.utils.data.TensorDataset:
    """Points of the plane, each with the arm that it lies on."""
    arms, radii = torch.arange(count) % ARMS, torch.rand(count)
    angles = 2 * math.pi * (arms / ARMS + radii) + 0.2 * torch.randn(count)
    points = torch.stack([radii * angles.cos(), radii * angles.sin()], dim=1)
    return torch.utils.data.TensorDataset(points, arms)
