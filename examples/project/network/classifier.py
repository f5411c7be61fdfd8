import torch
from corpus.spirals import ARMS
from torch import nn

WIDTH = 128


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(2, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))
        self.scores = nn.Linear(WIDTH, ARMS)

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.scores(torch.relu(self.hidden(points)))
        return scores
