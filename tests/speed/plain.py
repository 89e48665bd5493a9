"""Caser and SASRec as a torch tutorial would write them: the yardstick of the gpu suite."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, logsigmoid
from torch.utils.data import DataLoader, TensorDataset


class PlainCaser(nn.Module):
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


class PlainSasrec(nn.Module):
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
        rows = np.full((len(sequences), self.length + 1), self.padding)
        for row, sequence in zip(rows, sequences, strict=True):
            row[: len(sequence)] = sequence
        return DataLoader(TensorDataset(torch.tensor(rows)), batch_size, shuffle=True)

    def forward(self, rows):
        states = self.encoder(
            self.items(rows[:, :-1]) + self.positions.weight, self.mask, is_causal=True
        )
        scores = states.flatten(0, 1) @ self.items.weight.T
        return cross_entropy(scores, rows[:, 1:].flatten(), ignore_index=self.padding)


def train(model, optimizer, batches, device):
    total = 0.0
    for batch in batches:
        optimizer.zero_grad()
        loss = model(*(tensor.to(device) for tensor in batch))
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total
