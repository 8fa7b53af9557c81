"""SigLIP 2's text half: phrases to unit vectors, comparable with the meaning of images.

It is written in NumPy, since importing PyTorch takes longer than a whole search.
"""

import threading
from collections.abc import Sequence
from functools import cache

import numpy as np
from safetensors import safe_open
from scipy.special import softmax
from tokenizers import CompiledTokenizer, Padding, Tokenizer, Truncation

from covey.ops.encoders.siglip import SIGLIP_WEIGHTS, siglip_file

# The network computes in the padding too: less of it gives quite other vectors.
TOKENS = 64
LAYERS, HEADS, WIDTH = 12, 12, 768
PHRASES_AT_ONCE = 8
TOKEN_TABLE = "text.token_embedding.weight"
_loading = threading.Lock()


def embed_phrases(phrases: Sequence[str]) -> np.ndarray:
    """Of shape (phrases, 768). The first call loads the network, which then stays in memory."""
    return text_encoder()(phrases)


def text_encoder() -> TextEncoder:
    with _loading:
        return _loaded()


def plain_words(phrase: str) -> str:
    """What the network reads of a phrase. It was trained on lower case."""
    valid = phrase.encode("utf-8", "ignore").decode()  # An argument need not be valid text.
    return " ".join(valid.replace("_", " ").lower().split())


def load_tokenizer() -> CompiledTokenizer:
    tokenizer = Tokenizer.from_file(siglip_file("tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = Padding(length=TOKENS), Truncation(TOKENS)
    return tokenizer.compile()


class TextEncoder:
    def __init__(self) -> None:
        self._tokenizer = load_tokenizer()
        file = safe_open(siglip_file(SIGLIP_WEIGHTS), "numpy")
        self._token_table = file.get_slice(TOKEN_TABLE)  # 786 MB, so it is read by the row.
        self._weights = {
            name.removeprefix("text."): file.get_tensor(name)
            for name in file.keys()  # noqa: SIM118  It is no dict.
            if name.startswith("text.") and name != TOKEN_TABLE
        }

    def __call__(self, phrases: Sequence[str]) -> np.ndarray:
        vectors = np.empty((len(phrases), WIDTH), np.float32)
        for start in range(0, len(phrases), PHRASES_AT_ONCE):
            some = slice(start, start + PHRASES_AT_ONCE)
            vectors[some] = self._forward(self._tokens(phrases[some]))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _tokens(self, phrases: Sequence[str]) -> np.ndarray:
        """Of shape (phrases, TOKENS, WIDTH)."""
        texts = list(map(plain_words, phrases))
        encoded = self._tokenizer.encode_batch(texts, encode_special_tokens=True)  # <eos> is text.
        ids, places = np.unique([phrase.ids for phrase in encoded], return_inverse=True)
        rows = np.concatenate([self._token_table[i : i + 1] for i in ids.tolist()])
        return rows[places] + self._weights["positional_embedding"]

    def _forward(self, tokens: np.ndarray) -> np.ndarray:
        for layer in range(LAYERS):
            block = f"transformer.resblocks.{layer}."
            attended = _attention(
                self._linear(self._norm(tokens, block + "ln_1."), block + "attn.in_proj_")
            )
            if layer == LAYERS - 1:  # Only the last token is read.
                tokens, attended = tokens[:, -1], attended[:, -1]
            tokens = tokens + self._linear(attended, block + "attn.out_proj.")
            hidden = self._linear(self._norm(tokens, block + "ln_2."), block + "mlp.c_fc.")
            tokens += self._linear(_gelu(hidden), block + "mlp.c_proj.")
        return self._linear(self._norm(tokens, "ln_final."), "text_projection.")

    def _linear(self, values: np.ndarray, name: str) -> np.ndarray:
        product = values.reshape(-1, values.shape[-1]) @ self._weights[name + "weight"].T
        return (product + self._weights[name + "bias"]).reshape(*values.shape[:-1], -1)

    def _norm(self, values: np.ndarray, name: str) -> np.ndarray:
        centered = values - values.mean(axis=-1, keepdims=True)
        scaled = centered / np.sqrt(np.square(centered).mean(axis=-1, keepdims=True) + 1e-6)
        return scaled * self._weights[name + "weight"] + self._weights[name + "bias"]


def _attention(projected: np.ndarray) -> np.ndarray:
    """From (phrases, TOKENS, 3 * WIDTH) to (phrases, TOKENS, WIDTH)."""
    by_head = projected.reshape(len(projected), TOKENS, 3, HEADS, -1)
    queries, keys, values = by_head.transpose(2, 0, 3, 1, 4)
    shares = softmax(queries @ keys.mT / (WIDTH / HEADS) ** 0.5, axis=-1)
    return (shares @ values).transpose(0, 2, 1, 3).reshape(len(projected), TOKENS, WIDTH)


def _gelu(values: np.ndarray) -> np.ndarray:
    return 0.5 * values * (1 + np.tanh(values * (0.7978846 + 0.0356774 * values * values)))


@cache
def _loaded() -> TextEncoder:
    return TextEncoder()
