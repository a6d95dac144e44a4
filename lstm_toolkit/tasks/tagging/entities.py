"""Tags that mark entities, as in BIO: the spans that they stand for, and which may follow which."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, Self

import numpy as np
import tensorflow as tf

from lstm_toolkit.data.values import label_key

type Affix = Literal["prefix", "suffix"]

_TAG_PATTERNS = {
    "prefix": re.compile(r"\s*(?P<position>[bimelsuo])(?:[-_](?P<type>.*?))?\s*", re.IGNORECASE | re.ASCII),
    "suffix": re.compile(r"\s*(?:(?P<type>.*)[-_])?(?P<position>[bimelsuo])\s*", re.IGNORECASE | re.ASCII),
}
_SAME_AS = {"m": "i", "l": "e", "u": "s"}  # BMES and BILOU are BIOES in other letters.
_FORBIDDEN = -1e9


@lru_cache(4096)
def _parse_tag(tag: Hashable, affix: Affix) -> tuple[str, str]:
    """Return the position, one of `bieso` or else empty, and the entity type as it is spelled."""
    if not (match := _TAG_PATTERNS[affix].fullmatch(str(tag))):
        return "", ""
    position = match["position"].lower()
    return _SAME_AS.get(position, position), match["type"] or ""


@dataclass
class TagScheme:
    """A tagger's classes, and whether the position is a prefix (`B-PER`) or a suffix (`PER-B`)."""

    classes: np.ndarray
    affix: Affix = "prefix"

    @classmethod
    def infer(cls, classes: np.ndarray) -> Self:
        prefix, suffix = cls(classes, "prefix"), cls(classes, "suffix")
        # Without `O` or `B`, a suffix is more likely a feature of a part of speech, as in `VERB-I`.
        is_suffix = suffix.marks_entities and not suffix._positions.isdisjoint("ob")
        return suffix if is_suffix and not prefix.marks_entities else prefix

    @cached_property
    def _parsed_classes(self) -> list[tuple[str, str]]:
        return [_parse_tag(tag, self.affix) for tag in self.classes.tolist()]

    @cached_property
    def _positions(self) -> set[str]:
        return {position for position, _ in self._parsed_classes}

    @cached_property
    def _entity_types(self) -> dict[str, str]:
        """Map the `label_key` of each entity type to its spelling in the classes."""
        keys = {(position, label_key(name)) for position, name in self._parsed_classes}
        if len(keys) < len(set(self._parsed_classes)):
            return {}  # Classes such as `B-a` and `B-A` are distinct, so types compare as they are spelled.
        return {label_key(name): name for _, name in reversed(self._parsed_classes)}

    @cached_property
    def marks_entities(self) -> bool:
        positions, has_types = self._positions, any(name for _, name in self._parsed_classes)
        return (
            "" not in positions
            and not positions.isdisjoint("bi")
            and ("o" in positions or has_types or {"b", "i"} <= positions)
        )

    @property
    def has_beginnings(self) -> bool:
        """Entities without any `B-` tag are valid in any order."""
        return self.marks_entities and "b" in self._positions

    def parse_tag(self, tag: Hashable) -> tuple[str, str]:
        position, entity_type = _parse_tag(tag, self.affix)
        return position, entity_type and self._entity_types.get(label_key(entity_type), entity_type)

    def find_spans(self, tags: Sequence | np.ndarray) -> set[tuple[int, int, str]]:
        """Each entity's start, end and type. As in CoNLL's scorer, a stray `I-` starts one."""
        spans: list[tuple[int, int, str]] = []
        open_type = None
        for index, (position, entity_type) in enumerate(map(self.parse_tag, tags)):
            if position in ("i", "e") and entity_type == open_type:
                spans[-1] = (spans[-1][0], index + 1, entity_type)
            elif position not in ("o", ""):
                spans.append((index, index + 1, entity_type))
            open_type = entity_type if position in ("b", "i") else None
        return set(spans)

    def convert_to_iob2(self, tags: list) -> list:
        """The same entities, each starting with `B-`. IOB1 leaves that out where it can."""
        converted = list(tags)
        for start, _, _ in self.find_spans(tags) if self.has_beginnings else ():
            if self.parse_tag(tag := tags[start])[0] == "i":
                index = 0 if self.affix == "prefix" else len(tag) - 1
                converted[start] = tag[:index] + ("B" if tag[index].isupper() else "b") + tag[index + 1 :]
        return converted


def _penalties(scheme: TagScheme) -> np.ndarray:
    """0 where the column's tag may follow the row's. The last row and column are the sentence's edge."""
    place, kind = np.array([*map(scheme.parse_tag, scheme.classes.tolist()), ("o", "")]).T
    is_open, continues = np.isin(place, ["b", "i"])[:, None], np.isin(place, ["i", "e"])
    must_close = is_open & ("e" in place)
    allowed = np.where(continues, is_open & (kind[:, None] == kind), ~must_close)
    return np.where(allowed, 0, _FORBIDDEN).astype(np.float32)


def best_tags(log_probabilities: tf.Tensor, mask: tf.Tensor, scheme: TagScheme) -> tf.Tensor:
    """The likeliest valid sequence of class numbers for `(batch, time, classes)`, by Viterbi's algorithm."""
    if not scheme.has_beginnings:
        return tf.argmax(log_probabilities, -1, tf.int32)
    classes, penalties = scheme.classes, _penalties(scheme)
    # The edge is one more state, the only one at padding and after the last step.
    edge = np.array([_FORBIDDEN] * len(classes) + [0], np.float32)
    steps = tf.pad(log_probabilities, [[0, 0], [0, 1], [0, 1]], constant_values=_FORBIDDEN)
    steps = tf.transpose(tf.where(tf.pad(mask, [[0, 0], [0, 1]])[:, :, None], steps, edge), (1, 0, 2))

    def forward(before: tuple, step: tf.Tensor) -> tuple:
        totals = before[0][:, :, None] + penalties
        return tf.reduce_max(totals, 1) + step, tf.argmax(totals, 1, tf.int32)

    start = tf.zeros_like(steps[0])
    parents = tf.scan(forward, steps, (start + edge, tf.cast(start, tf.int32)))[1]
    last = tf.fill(tf.shape(mask)[:1], len(classes))
    path = tf.scan(lambda after, step: tf.gather(step, after, batch_dims=1), parents[1:], last, reverse=True)
    return tf.minimum(tf.transpose(path), len(classes) - 1)
