"""A toy language, with its tags and its translation into another."""

import numpy as np

NAMES = ["Ada", "Zoë", "Bo", "Cy", "Ida"]
NOUNS = {"cat": "chat", "dog": "chien", "egg": "œuf", "fox": "renard", "duck": "canard"}
COLOURS = {"red": "rouge", "blue": "bleu", "old": "âgé"}


def tagged(count, seed=0):
    """Names have one word or two, and `duck` is a pet only after `the`."""
    rng, sentences, tags = np.random.default_rng(seed), [], []
    for _ in range(count):
        name = rng.choice(NAMES, rng.integers(1, 3)).tolist()
        verb, colour, noun = (str(rng.choice(list(each))) for each in (["saw", "duck"], COLOURS, NOUNS))
        sentences.append([*name, verb, "the", colour, noun, "."])
        tags.append([*["B-PER", "I-PER"][: len(name)], "O", "O", "B-PET", "I-PET", "O"])
    return sentences, tags


def pairs(count, seed=0):
    """The colour moves behind the noun."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        name, colour, noun = (str(rng.choice(list(each))) for each in (NAMES, COLOURS, NOUNS))
        digit = rng.integers(2, 10)
        rows.append(
            (f"{name} saw {digit} {colour} {noun}.", f"{name} a vu {digit} {NOUNS[noun]} {COLOURS[colour]} !")
        )
    return tuple(map(list, zip(*rows, strict=True)))


def prose(count, seed=0):
    return "".join(f"{source}\n" for source in pairs(count, seed)[0])
