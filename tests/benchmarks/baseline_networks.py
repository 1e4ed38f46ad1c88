"""The published networks in plain PyTorch: fp32, channels first, one module a layer."""

import torch
from torch import Tensor, nn

LABELS, ACTIONS, MEMORY_ROWS, ROW = 11, 12, 50, 25


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.first.weight.data /= 8**0.5
        self.second.weight.data.zero_()
        self.biases = nn.ParameterList(torch.zeros(width, 1, 1) for _ in range(4))
        self.scale = nn.Parameter(torch.ones(width, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        skip = image.relu()
        inner = (self.first(skip + self.biases[0]) + self.biases[1]).relu()
        return skip + self.second(inner + self.biases[2]) * self.scale + self.biases[3]


class Trunk(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        layers = []
        for width in (32, 64, 64):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.MaxPool2d(3, 2, 1)]
            layers += [Block(width), Block(width)]
            channels = width
        layers += [Block(64), Block(64), nn.ReLU(), nn.Flatten(), nn.Linear(7744, 256), nn.ReLU()]
        self.layers = nn.Sequential(*layers)

    def forward(self, frames: Tensor) -> Tensor:
        """`frames` has shape [images, 84, 84, channels], on the scale of bytes."""
        return self.layers((frames.float() / 255).permute(0, 3, 1, 2).contiguous())


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(3)
        self.head = nn.Linear(256, LABELS)

    def forward(self, frames: Tensor) -> Tensor:
        frames = frames.clone()
        frames[:, :10] = 0
        return self.head(self.trunk(frames))


class Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(6)
        self.recall = two_layers(MEMORY_ROWS * ROW)
        self.mix = two_layers(512)
        self.actor = nn.Linear(256, ACTIONS)
        self.critic = nn.Linear(256, 1)

    def forward(self, frames: Tensor, memories: Tensor) -> tuple[Tensor, Tensor]:
        mixed = self.mix(torch.cat([self.trunk(frames), self.recall(memories.flatten(1))], 1))
        return self.actor(mixed), self.critic(mixed).squeeze(1)


def two_layers(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU())
