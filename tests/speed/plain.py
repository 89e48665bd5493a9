"""Three models as a torch tutorial would write them: the yardstick of the gpu suite."""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, logsigmoid
from torch.utils.data import DataLoader, TensorDataset


class PlainModel(nn.Module):
    def optimizers(self):
        return [torch.optim.Adam(self.parameters())]


class PlainCaser(PlainModel):
    def __init__(self, settings, task):
        super().__init__()
        dim, window = settings.dim, settings.window
        self.settings, self.task = settings, task
        self.items, self.users = nn.Embedding(task.items, dim), nn.Embedding(task.users, dim)
        self.vertical = nn.Conv2d(1, settings.vertical_filters, (window, 1))
        self.horizontal = nn.ModuleList(
            nn.Conv2d(1, settings.horizontal_filters, (height, dim))
            for height in range(1, window + 1)
        )
        self.dropout = nn.Dropout(settings.dropout)
        width = settings.vertical_filters * dim + settings.horizontal_filters * window
        self.dense = nn.Linear(width, dim)
        self.outputs, self.bias = nn.Embedding(task.items, 2 * dim), nn.Embedding(task.items, 1)

    def loader(self, sequences, batch_size):
        span = self.settings.window + self.settings.targets
        windows = [torch.tensor(one).long().unfold(0, span, 1) for one in sequences]
        users = torch.repeat_interleave(torch.tensor([len(some) for some in windows]))
        return DataLoader(TensorDataset(users, torch.cat(windows)), batch_size, shuffle=True)

    def forward(self, users, windows):
        inputs, targets = windows.split([self.settings.window, self.settings.targets], 1)
        image = self.items(inputs)[:, None]
        features = [self.vertical(image).flatten(1)]
        features += [conv(image).relu().flatten(2).amax(2) for conv in self.horizontal]
        recent = self.dense(self.dropout(torch.cat(features, 1))).relu()
        vectors = torch.cat([recent, self.users(users)], 1)
        # Drawn on the device and not checked against the user's items, which favours this loop.
        negatives = torch.randint(
            self.task.items, (len(users), self.settings.negatives), device=users.device
        )
        items = torch.cat([targets, negatives], 1)
        scores = (self.outputs(items) @ vectors[..., None] + self.bias(items))[..., 0]
        positive, negative = scores.split([targets.shape[1], negatives.shape[1]], 1)
        return -logsigmoid(positive).mean() - logsigmoid(-negative).mean()


class PlainSasrec(PlainModel):
    def __init__(self, settings, task):
        super().__init__()
        dim, self.length, self.padding = settings.dim, settings.max_length, task.items
        self.items = nn.Embedding(task.items + 1, dim, self.padding)
        self.positions = nn.Embedding(self.length, dim)
        layer = nn.TransformerEncoderLayer(
            dim, settings.heads, 2 * dim, settings.dropout, "gelu", batch_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, settings.layers)
        self.mask = nn.Buffer(nn.Transformer.generate_square_subsequent_mask(self.length))

    def loader(self, sequences, batch_size):
        rows = _padded(sequences, self.length + 1, self.padding)
        return DataLoader(TensorDataset(rows), batch_size, shuffle=True)

    def forward(self, rows):
        states = self.encoder(
            self.items(rows[:, :-1]) + self.positions.weight, self.mask, is_causal=True
        )
        scores = states.flatten(0, 1) @ self.items.weight.T
        return cross_entropy(scores, rows[:, 1:].flatten(), ignore_index=self.padding)


class PlainHorizon(PlainModel):
    """Its network: gaps, biases for distance and time, and two targets among the unseen items."""

    def __init__(self, settings, task):
        super().__init__()
        dim, self.length, self.padding = settings.dim, settings.max_length, task.items
        self.items, self.gaps = nn.Embedding(task.items + 1, dim), nn.Embedding(27, dim)
        self.bias = nn.Parameter(torch.zeros(task.items + 1))
        layer = nn.TransformerEncoderLayer(
            dim,
            settings.heads,
            2 * dim,
            settings.dropout,
            "gelu",
            batch_first=True,
            norm_first=True,
        )
        self.layers = nn.ModuleList(copy.deepcopy(layer) for _ in range(settings.layers))
        self.distances = nn.Parameter(torch.zeros(settings.layers, settings.heads, self.length))
        self.slopes = nn.Parameter(torch.zeros(settings.layers, settings.heads, 1, 1))
        self.first_norm, self.last_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)

    def loader(self, sequences, batch_size):
        """Every event is a target, in pieces."""
        span = self.length + 2
        pieces = [
            one[first : first + span]
            for one in sequences
            for first in range(0, len(one) - 1, self.length)
        ]
        rows = _padded(pieces, span, self.padding)
        gaps = torch.rand(len(rows), self.length) * 1000
        return DataLoader(TensorDataset(rows, gaps), batch_size, shuffle=True)

    def optimizers(self):
        matrices = [one for one in self.layers.parameters() if one.dim() == 2]
        others = [one for one in self.parameters() if one not in set(matrices)]
        return [torch.optim.Muon(matrices), torch.optim.AdamW(others)]

    def forward(self, rows, gaps):
        inputs, places = rows[:, :-2], torch.arange(self.length, device=rows.device)
        back, seconds = places[:, None] - places, gaps.cumsum(1)
        waits = (seconds[:, :, None] - seconds[:, None]).clamp(min=0).log1p()
        states = self.first_norm(self.items(inputs) + self.gaps((gaps + 1).log2().long()))
        for layer, distances, slopes in zip(self.layers, self.distances, self.slopes, strict=True):
            biases = distances[:, back.clamp(min=0)] + slopes * waits[:, None]
            states = layer(states, biases.masked_fill(back < 0, -torch.inf).flatten(0, 1))
        scores = self.last_norm(states) @ self.items.weight.T + self.bias
        seen = inputs[:, None].where(back >= 0, self.padding)
        targets = rows[:, 1:].unfold(1, 2, 1)
        chances = scores.scatter(2, seen, -1e4).log_softmax(2).gather(2, targets)
        return -(chances * (targets < self.padding)).mean()


def _padded(sequences, width, padding):
    rows = np.full((len(sequences), width), padding)
    for row, sequence in zip(rows, sequences, strict=True):
        row[: len(sequence)] = sequence
    return torch.tensor(rows)


def train(model, batches, device):
    optimizers, total = model.optimizers(), 0.0
    for batch in batches:
        model.zero_grad()
        loss = model(*(tensor.to(device) for tensor in batch))
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        total += loss.item()
    return total
