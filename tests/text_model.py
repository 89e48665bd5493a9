"""A sentence-transformers model that is made in a moment: the mean of its words' vectors."""

import numpy as np

WORDS = ["?", "red", "blue", "shoe", "hat"]


def write_text_model(folder, seed=0, size=4):
    """Returns each word's vector."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    weights = np.random.default_rng(seed).normal(size=(len(WORDS), size)).astype(np.float32)
    model = SentenceTransformer(modules=[StaticEmbedding(tokenizer, weights)], device="cpu")
    model.save(str(folder), create_model_card=False)
    return dict(zip(WORDS, weights, strict=True))
