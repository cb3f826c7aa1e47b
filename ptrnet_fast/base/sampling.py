"""The parameters of sampled and best-of-k decoding."""

from typing import NamedTuple, TypeVar

from ptrnet_fast.base.arrays import Array

Word = TypeVar("Word", int, Array)
_WORD_MASK = 2**32 - 1
_HASH_MULTIPLIER = 0x45D9F3B

REFLECTIONS = 8
"""The number of symmetries of a square."""


class SamplingParams(NamedTuple):
    """Requests S tours for each of B instances."""

    seeds: Array
    """int64 [B, S], of which only the low 32 bits are used."""

    first_cities: Array
    """int64 [B, S]. For a value outside the instance's cities, the model chooses."""

    temperature: float
    """Each city is sampled from softmax(logits / temperature); 0 selects the argmax."""


class BestOfParams(NamedTuple):
    """Requests the shortest of several tours of each instance, as `best_decode` describes."""

    reflections: int
    starts: int
    samples: int
    temperature: float
    first_seed: int
    """The seed of each reflection's first sampled tour. Later tours use consecutive seeds."""


def hash_uint32(word: Word) -> Word:
    """Hash the low 32 bits."""
    word = word & _WORD_MASK
    for _ in range(2):
        word = (word ^ (word >> 16)) * _HASH_MULTIPLIER & _WORD_MASK
    return word ^ (word >> 16)
