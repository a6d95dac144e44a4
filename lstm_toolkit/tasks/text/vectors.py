"""Pretrained word vectors as the first weights of the embedding. Nothing else of their source is kept."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.decomposition import PCA

from lstm_toolkit.data import tokens
from lstm_toolkit.data.tables import existing_file, open_text
from lstm_toolkit.errors import InputError
from lstm_toolkit.paths import expand_path

logger = logging.getLogger(__name__)

# Of each number: large beside the optimiser's steps, so that training refines and does not erase.
_SPREAD = 0.5
# Only ASCII whitespace separates fields. Any other space, such as U+00A0, can be a token.
_SEPARATOR = re.compile(r"[ \t]+")


def pretrained(source: str, words: Sequence[str], extra: int) -> dict[str, np.ndarray]:
    """Vectors for those of `words` that have one, and for up to `extra` of the source's own first words.

    `source` is a GloVe, word2vec or fastText text file, or a Hugging Face model's name or folder.
    """
    source = str(expand_path(source))
    is_file = Path(source).is_file() or Path(source).suffix in (".txt", ".vec", ".gz")
    vectors = (_from_text_file if is_file else _from_model)(source, words, extra)
    known = sum(word in vectors for word in words)
    if not known:
        raise InputError(f"vectors={source} has none of the training words. Is it for another language?")
    logger.info("%d of the %d training words have a pretrained vector.", known, len(words))
    return vectors


def embedding_table(words: Sequence[str], vectors: dict[str, np.ndarray], size: int, seed: int) -> np.ndarray:
    """A row for each id: the vectors' main components, and small random numbers where there is none."""
    table = (
        np.random.default_rng(seed)
        .uniform(-0.05, 0.05, (tokens.FIRST_WORD + len(words), size))
        .astype(np.float32)
    )
    rows = [row for row, word in enumerate(words) if word in vectors]
    known = np.stack([vectors[words[row]] for row in rows])
    if min(known.shape) > size:
        known = PCA(size, random_state=seed).fit_transform(known)
    known = known[:, :size]
    table[tokens.FIRST_WORD + np.array(rows), : known.shape[1]] = known * (_SPREAD / (known.std() or 1))
    return table


def _fold_token(token: str) -> str:
    return unicodedata.normalize("NFC", token).lower()


def _whole_tokens(names: list[str], most: int) -> list[str]:
    """Those that our tokeniser can produce, unlike `##ing` or `New_York`."""
    split = tokens.split(tf.constant(names, tf.string)).to_list()
    return [name for name, parts in zip(names, split, strict=True) if parts == [name.encode()]][:most]


def _from_text_file(source: str, words: Sequence[str], extra: int) -> dict[str, np.ndarray]:
    wanted, vectors, size = set(words), dict[str, np.ndarray](), 0
    with open_text(existing_file(source)) as stream:
        for number, line in enumerate(stream, 1):
            if not (line := line.strip(" \t\n")):
                continue
            if not size:
                fields = _SEPARATOR.split(line)
                if len(fields) == 2 and all(map(str.isdigit, fields)):  # word2vec's header
                    continue
                size = len(fields) - 1
            word = _fold_token(_SEPARATOR.split(line, maxsplit=1)[0])
            # Such files list common words first, so the first spelling of a word is its usual one.
            if word not in vectors and (word in wanted or number <= extra):
                fields = _SEPARATOR.split(line)
                try:
                    vector = np.array(fields[-size:], np.float32).reshape(size)
                    if not size or not np.isfinite(vector).all():
                        raise ValueError
                except ValueError:
                    raise InputError(
                        f"{source}, line {number}: expected a word and {size or 'some'} numbers."
                    ) from None
                vectors[_fold_token(" ".join(fields[:-size]))] = vector
    usable = wanted.union(_whole_tokens(list(vectors), len(vectors)))
    return {word: vector for word, vector in vectors.items() if word in usable}


def _from_model(source: str, words: Sequence[str], extra: int) -> dict[str, np.ndarray]:
    """A word's vector is the mean of its pieces' rows in the model's input embedding."""
    try:
        import huggingface_hub
        import safetensors
        import tokenizers
    except ImportError:
        raise InputError(
            f"vectors={source} is no file, and a Hugging Face model needs the `vectors` extra. "
            "Run `pip install huggingface-hub safetensors tokenizers`."
        ) from None

    def file(name: str) -> str:
        return (
            str(Path(source, name))
            if Path(source).is_dir()
            else huggingface_hub.hf_hub_download(source, name)
        )

    try:
        tokenizer = tokenizers.Tokenizer.from_file(file("tokenizer.json"))
        tokenizer.padding = tokenizer.truncation = None
        pieces = tokenizer.compile()
        with safetensors.safe_open(file("model.safetensors"), "np") as weights:
            shapes = {name: weights.get_slice(name).get_shape() for name in weights.keys()}  # noqa: SIM118
            tables = [
                name
                for name, shape in shapes.items()
                if len(shape) == 2 and shape[0] >= pieces.get_vocab_size()
            ]
            table = weights.get_tensor(min(tables, key=lambda name: "embed" not in name)).astype(np.float32)
    except Exception as error:  # Three libraries, the network and the disk each have their own errors.
        raise InputError(
            f"vectors={source} is neither a file nor a model that could be read: {error}"
        ) from error
    names = [_fold_token(pieces.decode([number]).strip()) for number in range(pieces.get_vocab_size())]
    everything = list(dict.fromkeys([*words, *_whole_tokens(names, extra)]))
    # Byte-level tokenizers mark the start of a word by a leading space; without it they return fragments.
    encodings = pieces.encode_batch([f" {word}" for word in everything], add_special_tokens=False)
    # A piece that is only that space carries no meaning of the word.
    piece_ids = (
        [piece_id for piece_id in encoding.ids if names[piece_id]] or encoding.ids for encoding in encodings
    )
    return {word: table[ids].mean(axis=0) for word, ids in zip(everything, piece_ids, strict=True) if ids}
