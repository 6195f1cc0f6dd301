"""The Q-networks. Each maps states, as bytes of shape (n, 4, 80, 80), to Q-values of shape (n, 3)."""

import torch
from torch import nn


class Pixels(nn.Module):
    """Keep the middle pixel of each block of `stride` by `stride`, scaled to lie from 0 to 1."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.subsampling = slice(stride // 2, None, stride)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        subsampled = states[:, :, self.subsampling, self.subsampling]
        return subsampled.contiguous(memory_format=torch.channels_last) / 255  # convolutions are faster in this layout


def original_network() -> nn.Module:
    return nn.Sequential(
        Pixels(stride=1),
        nn.Conv2d(4, 32, kernel_size=8, stride=4, padding=2),  # 32 x 20 x 20
        nn.ReLU(),
        nn.MaxPool2d(2),  # 32 x 10 x 10
        nn.Conv2d(32, 64, kernel_size=4, stride=2, padding=1),  # 64 x 5 x 5
        nn.ReLU(),
        nn.Conv2d(64, 64, kernel_size=3, stride=1, padding=1),  # 64 x 5 x 5
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(1600, 512),
        nn.ReLU(),
        nn.Linear(512, 3),
    )


def small_network() -> nn.Module:
    """A network for the small court, each of whose 16 x 16 pixels fills a block of 5 x 5 in a frame."""
    return nn.Sequential(
        Pixels(stride=5),
        nn.Conv2d(4, 16, kernel_size=4, stride=2, padding=1),  # 16 x 8 x 8
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(1024, 64),
        nn.ReLU(),
        nn.Linear(64, 3),
    )
