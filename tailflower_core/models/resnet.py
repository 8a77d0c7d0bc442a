"""ResNets in their CIFAR form: a 3x3 stem, and no max-pool (He et al., CVPR 2016)."""

from torch import Tensor, nn

from tailflower_core.models.layout import ChannelsLast

STAGES = {
    "resnet8": ((16, 1), (32, 1), (64, 1)),
    "resnet18": ((64, 2), (128, 2), (256, 2), (512, 2)),
    "resnet34": ((64, 3), (128, 4), (256, 6), (512, 3)),
}


def convolution(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
    ]


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            *convolution(outputs, outputs, 3, 1),
        )
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = nn.Sequential(*convolution(inputs, outputs, 1, stride) if reshapes else [])

    def forward(self, inputs: Tensor) -> Tensor:
        total: Tensor = self.residual(inputs) + self.shortcut(inputs)
        return total.relu_()


def resnet(name: str, channels: int) -> nn.Sequential:
    width = STAGES[name][0][0]
    layers = [*convolution(channels, width, 3, 1), nn.ReLU(inplace=True)]
    for stage, (outputs, blocks) in enumerate(STAGES[name]):
        for block in range(blocks):
            layers.append(BasicBlock(width, outputs, stride=2 if stage and not block else 1))
            width = outputs
    # In wider blocks, turning the weights round at every step would cost more than it saves.
    wide = sum(blocks for outputs, blocks in STAGES[name] if outputs > 128)
    return ChannelsLast(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), narrow=len(layers) - wide)
