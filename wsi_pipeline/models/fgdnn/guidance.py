"""The fuzzy map, and the cross-attention through which it guides each class token."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Mode = Literal["class-token", "add", "plain"]

# The paper gives no constants. These suit grey levels in [0, 1].
_SIGMOID_SLOPE, _SIGMOID_CENTRE = 10.0, 0.5
_TRAPEZOID = (0.1, 0.3, 0.6, 0.8)
_MIN_DEVIATION = 1e-3
_HEAD_WIDTH = 64


def memberships(image: Tensor) -> Tensor:
    """Gaussian, sigmoid and trapezoid membership of each pixel's grey level: N×3×H×W in [0, 1]."""
    red, green, blue = image.float().split(1, dim=1)
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    squares = (grey - grey.mean((2, 3), keepdim=True)) ** 2
    # Without the density's prefactor, which exceeds 1 and diverges on a flat image.
    gaussian = torch.exp(
        -squares / (2 * squares.mean((2, 3), keepdim=True).clamp(_MIN_DEVIATION**2))
    )
    sigmoid = torch.sigmoid(_SIGMOID_SLOPE * (grey - _SIGMOID_CENTRE))
    a, b, c, d = _TRAPEZOID
    trapezoid = torch.minimum((grey - a) / (b - a), (d - grey) / (d - c)).clamp(0, 1)
    return torch.cat([gaussian, sigmoid, trapezoid], 1)


class FuzzyMap(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(3))
        self.bias = nn.Parameter(torch.zeros(1))

    @property
    def weights(self) -> Tensor:
        return self.logits.softmax(0)

    def forward(self, image: Tensor) -> Tensor:
        return (memberships(image) * self.weights.view(3, 1, 1)).sum(1, keepdim=True) + self.bias


class CrossAttention(nn.Module):
    """The class token queries the guide's tokens. If `plain`, they query the branch."""

    def __init__(self, width: int, plain: bool) -> None:
        super().__init__()
        self.plain, self.heads = plain, width // _HEAD_WIDTH
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.project = _small_linear(width, width)

    def forward(self, tokens: Tensor, guide: Tensor) -> Tensor:
        """`tokens` is branches×N×T×C. All branches share the N×(T−1)×C `guide`."""
        if self.plain:
            own = self.norm(tokens)
            queries = self._joined(self.query, own[:, :, :1], self.norm(guide))
            return tokens + self._attend(queries, self.key(own), self.value(own))
        agent, guide = self.norm(tokens[:, :, :1]), self.norm(guide)
        keys, values = (self._joined(layer, agent, guide) for layer in (self.key, self.value))
        guided = tokens[:, :, :1] + self._attend(self.query(agent), keys, values)
        return torch.cat([guided, tokens[:, :, 1:]], 2)

    def _joined(self, layer: nn.Linear, agent: Tensor, guide: Tensor) -> Tensor:
        """`layer` on [agent; guide], with the guide projected once for all branches."""
        return torch.cat([layer(agent), layer(guide).expand(agent.shape[0], -1, -1, -1)], 2)

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        def by_head(tokens: Tensor) -> Tensor:
            return tokens.reshape(-1, tokens.shape[2], self.heads, _HEAD_WIDTH).transpose(1, 2)

        mixed = functional.scaled_dot_product_attention(
            by_head(queries), by_head(keys), by_head(values)
        )
        projected: Tensor = self.project(mixed.transpose(1, 2).reshape(queries.shape))
        return projected


class GuidanceRound(nn.Module):
    def __init__(self, width: int, mode: Mode) -> None:
        super().__init__()
        self.attention = None if mode == "add" else CrossAttention(width, plain=mode == "plain")
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            _small_linear(4 * width, width),
        )

    def forward(self, tokens: Tensor, guide: Tensor) -> Tensor:
        if self.attention:
            tokens = self.attention(tokens, guide)
        else:
            tokens = tokens + functional.pad(guide, (0, 0, 1, 0))
        return tokens + self.mlp(tokens)  # type: ignore[no-any-return]


def _small_linear(width_in: int, width: int) -> nn.Linear:
    """Starts near zero, so that the pretrained blocks first see what they were trained on."""
    layer = nn.Linear(width_in, width)
    nn.init.normal_(layer.weight, std=1e-3)
    nn.init.zeros_(layer.bias)
    return layer
