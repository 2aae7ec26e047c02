"""The layers of MatNet (Kwon et al., 2021), in which a matrix's rows and columns attend to each other."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.envs.common.features import Features
from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.kernels.encoder import mix_scores
from rl4co_like.kernels.reference import split_heads
from rl4co_like.models.nn.attention import require_heads
from rl4co_like.models.nn.embeddings import centre, features_of
from rl4co_like.models.nn.encoder import AutoregressiveEncoder, layer_range
from rl4co_like.models.nn.ops import MLP, Normalization, apply_linear

_MIXER_WIDTH = 16


class MixedScoreBlock(nn.Module):
    """Cross-attention, in which each head's small network mixes its own score with the matrix's entry."""

    def __init__(
        self,
        width: int,
        heads: int,
        feedforward_width: int,
        normalization: str | None,
        channels: int,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.heads = require_heads(width, heads)
        self.query, self.key_and_value = nn.Linear(width, width, bias), nn.Linear(width, 2 * width, bias)
        self.mix = nn.Parameter(torch.empty(heads, channels + 2, _MIXER_WIDTH).uniform_(-0.7, 0.7))
        self.unmix = nn.Parameter(torch.empty(heads, _MIXER_WIDTH, 1).uniform_(-1, 1))
        with torch.no_grad():
            # One unit starts out favouring small entries, more sharply in each further head.
            self.mix[:, :, 0] = 0.0
            self.mix[:, 1, 0] = -2.0
            self.unmix[:, 0, 0] = torch.linspace(1.0, 2.5, heads)
        self.combine = nn.Linear(width, width)
        self.after_attention = Normalization(width, normalization)
        self.feedforward = MLP(width, width, [require_count("feedforward_hidden", feedforward_width)])
        self.after_feedforward = Normalization(width, normalization)

    def forward(self, own: Tensor, others: Tensor, matrix: Tensor, mask: Tensor | None = None) -> Tensor:
        """New `own [B, R, D]`, from `others [B, C, D]`, `matrix [B, R, C, K]` and `mask [B, R, C]`."""
        query = split_heads(apply_linear(self.query, own), self.heads)
        key, value = (
            split_heads(part, self.heads) for part in apply_linear(self.key_and_value, others).chunk(2, -1)
        )
        scores = query @ key.mT * query.shape[-1] ** -0.5
        weights = torch.cat([self.mix.mT, self.unmix], -1)
        mixed = mix_scores(scores.flatten(2), matrix.flatten(1, 2).mT, weights).unflatten(2, scores.shape[2:])
        if mask is not None:
            mixed = mixed.masked_fill(~mask.unsqueeze(1), torch.finfo(mixed.dtype).min)
        attended = (mixed.softmax(-1) @ value).transpose(1, 2).flatten(2)
        hidden = self.after_attention(own + apply_linear(self.combine, attended))
        return self.after_feedforward(hidden + self.feedforward(hidden))


class MatrixEncoding(NamedTuple):
    rows: Tensor  # [B, N, D]
    columns: Tensor  # [B, C, D]


class MatrixEmbedding(nn.Module):
    """Rows start as zero. Columns are distinct one-hot vectors, or with `mode="Random"` uniform noise.

    Training mode draws them anew. Evaluation mode always takes the same.
    """

    def __init__(
        self, embed_dim: int, mode: str = "RandomOneHot", *, features: Features | None = None
    ) -> None:
        super().__init__()
        require_known("mode", mode, ("RandomOneHot", "Random"))
        self.embed_dim, self.mode, self.features = embed_dim, mode, features or features_of("atsp")

    def forward(self, td: TensorDict) -> tuple[Tensor, Tensor, Tensor]:
        """Rows `[B, N, D]`, columns `[B, C, D]` and the features' matrix `[B, N, C, K]`."""
        matrix = self.features.matrix(td)
        instances, row_count, column_count, _ = matrix.shape
        columns = self.columns(instances, column_count, matrix.device).to(matrix)
        return matrix.new_zeros(instances, row_count, self.embed_dim), columns, matrix

    def columns(self, instances: int, count: int, device: torch.device) -> Tensor:
        """`[instances, count, D]`."""
        if self.mode == "Random":
            if self.training:
                return torch.rand(instances, count, self.embed_dim, device=device)
            fixed = torch.rand(count, self.embed_dim, generator=torch.Generator().manual_seed(0))
            return fixed.expand(instances, -1, -1)
        self.require_width(count)
        codes = torch.arange(count, device=device).expand(instances, -1)
        if self.training:
            draws = torch.rand(instances, self.embed_dim, dtype=torch.float32, device=device)
            codes = draws.argsort()[:, :count]
        return nn.functional.one_hot(codes, self.embed_dim)

    def require_width(self, count: int) -> None:
        if self.mode == "RandomOneHot" and count > self.embed_dim:
            raise InputError(f"a matrix of {count} columns needs an embed_dim of at least that")


class MatNetEncoder(AutoregressiveEncoder):
    """Layers in which rows attend to columns, and columns to rows. `features` default to the ATSP's.

    Your own `init_embedding(td)` gives rows, columns and a matrix `[B, N, C]`. `mask_non_neighbors` hides its
    zeros. With `rows_only` the columns skip the last layer, for a decoder that does not read them.
    """

    def __init__(
        self,
        embed_dim: int = 256,
        num_heads: int = 16,
        num_layers: int = 3,
        normalization: str | None = "batch",
        feedforward_hidden: int = 512,
        init_embedding: nn.Module | None = None,
        init_embedding_kwargs: Mapping[str, Any] | None = None,
        bias: bool = False,
        mask_non_neighbors: bool = False,
        *,
        features: Features | None = None,
        rows_only: bool = False,
    ) -> None:
        super().__init__()
        if init_embedding is None:
            init_embedding = MatrixEmbedding(embed_dim, **init_embedding_kwargs or {}, features=features)
        elif init_embedding_kwargs:
            raise InputError("init_embedding_kwargs cannot be used, because init_embedding is given")
        self.init_embedding, self.mask_non_neighbors = init_embedding, mask_non_neighbors
        channels = init_embedding.features.matrix_size if isinstance(init_embedding, MatrixEmbedding) else 1
        shape = (embed_dim, num_heads, feedforward_hidden, normalization, channels, bias)
        layers = layer_range("num_layers", num_layers, 1)
        self.row_blocks = nn.ModuleList(MixedScoreBlock(*shape) for _ in layers)
        self.column_blocks = nn.ModuleList(MixedScoreBlock(*shape) for _ in layers[rows_only:])

    def forward(self, td: TensorDict, attn_mask: Tensor | None = None) -> tuple[MatrixEncoding, Tensor]:
        """The embeddings, and the columns' first ones. `attn_mask [B, N, C]` allows attention."""
        rows, first, matrix = (part.to(next(self.parameters()).dtype) for part in self.init_embedding(td))
        columns, matrix = first, matrix.reshape(*matrix.shape[:3], -1)
        if self.mask_non_neighbors and attn_mask is None:
            attn_mask = matrix[..., 0] != 0
        matrix, column_mask = centre(matrix), None if attn_mask is None else attn_mask.mT
        for index, block in enumerate(self.row_blocks):
            earlier, rows = rows, block(rows, columns, matrix, attn_mask)
            if index < len(self.column_blocks):
                columns = self.column_blocks[index](columns, earlier, matrix.transpose(1, 2), column_mask)
        return MatrixEncoding(rows, columns), first
