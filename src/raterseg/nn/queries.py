"""TAB's preference module: learned queries that each attend to the image in their own way."""

import math

import torch
from torch import Tensor, nn

HEADS = 8


class QueryAttention(nn.Module):
    """One transformer encoder layer and one decoder layer, then an attention map per query."""

    def __init__(self, width: int, queries: int, dropout: float) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(queries, width))
        self.encoder_attention = _Attention(width, dropout)
        self.encoder_feed_forward = _FeedForward(width, dropout)
        self.self_attention = _Attention(width, dropout)
        self.cross_attention = _Attention(width, dropout)
        self.decoder_feed_forward = _FeedForward(width, dropout)
        self.map_query = nn.Linear(width, width)
        self.map_key = nn.Linear(width, width)
        for weight in self.parameters():
            if weight.dim() > 1 and weight is not self.queries:
                nn.init.xavier_uniform_(weight)

    def forward(self, features: Tensor) -> Tensor:
        """F `[B, D, h, w]` to maps A `[B, Q, h·w, heads]`, each summing to 1 over positions and heads."""
        batch, width, rows, columns = features.shape
        position = sine_position_code(rows, columns, width).to(features)
        tokens = features.flatten(2).transpose(1, 2)
        encoded = self.encoder_attention(tokens, tokens + position, tokens + position, tokens)
        encoded = self.encoder_feed_forward(encoded)

        decoded = self.queries.expand(batch, -1, -1)
        decoded = self.self_attention(decoded, decoded, decoded, decoded)
        decoded = self.cross_attention(decoded, decoded + self.queries, encoded + position, encoded)
        decoded = self.decoder_feed_forward(decoded)

        query = self.map_query(decoded).unflatten(-1, (HEADS, -1))
        key = self.map_key(encoded).unflatten(-1, (HEADS, -1))
        scores = torch.einsum("bqhd,bphd->bqph", query, key) / math.sqrt(width // HEADS)
        return scores.flatten(2).softmax(-1).view_as(scores)


def sine_position_code(rows: int, columns: int, width: int) -> Tensor:
    """`[rows · columns, width]`: half the channels for the row, half for the column."""
    frequencies = 10_000 ** -torch.linspace(0, 1, width // 4 + 1)[:-1]
    axes = [2 * math.pi * torch.arange(1, count + 1) / count for count in (rows, columns)]
    angles = torch.cartesian_prod(*axes)[..., None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(1)


class _Attention(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, HEADS, dropout, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, residual: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return self.norm(residual + self.dropout(self.attention(query, key, value, need_weights=False)[0]))


class _FeedForward(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(2 * width, width),
            nn.Dropout(dropout),
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.layers(tokens))
