"""The settings that determine a model's parameter shapes."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ptrnet_fast import _C

MAX_HIDDEN_SIZE = 4096
MAX_LAYERS = 64
ATTENTION_WIDTH_UNIT = 32


class EncoderType(StrEnum):
    """The encoder names that model files store."""

    LSTM = "lstm"
    ATTENTION = "attention"
    SECTORS = "sectors"
    """The attention encoder on distinct locations, with a neighbour in each angular sector."""

    def to_native(self) -> _C.EncoderType:
        """Return the extension's enum member of the same name."""
        return _C.EncoderType.__members__[self.name]


ENCODERS = tuple(map(str, EncoderType))


@dataclass(frozen=True)
class Architecture:
    """The validated arguments of `PointerNetwork`. An LSTM encoder has 0 layers."""

    hidden_size: int
    embedding_size: int
    encoder: EncoderType
    layers: int

    @classmethod
    def from_config(
        cls, hidden_size: int, embedding_size: int, encoder: str = "lstm", layers: int = 0
    ) -> "Architecture":
        _validate_size("hidden_size", hidden_size, MAX_HIDDEN_SIZE)
        _validate_size("embedding_size", embedding_size, MAX_HIDDEN_SIZE)
        if encoder not in ENCODERS:
            raise ValueError(f"encoder must be {' or '.join(ENCODERS)}, got {encoder!r}")
        if encoder == EncoderType.LSTM:
            return cls(hidden_size, embedding_size, EncoderType.LSTM, 0)
        _validate_size("layers", layers, MAX_LAYERS)
        if embedding_size % ATTENTION_WIDTH_UNIT:
            raise ValueError(
                "the attention encoder's embedding_size must be a multiple of "
                f"{ATTENTION_WIDTH_UNIT}, got {embedding_size}"
            )
        return cls(hidden_size, embedding_size, EncoderType(encoder), layers)

    @property
    def has_attention(self) -> bool:
        return self.encoder is not EncoderType.LSTM

    @property
    def sectors(self) -> bool:
        return self.encoder is EncoderType.SECTORS

    @property
    def config(self) -> dict[str, Any]:
        """The arguments that apply to this encoder, as stored in a model file."""
        config: dict[str, Any] = {
            "hidden_size": self.hidden_size,
            "embedding_size": self.embedding_size,
        }
        if self.has_attention:
            config |= {"encoder": str(self.encoder), "layers": self.layers}
        return config


def _validate_size(name: str, size: object, max_size: int) -> None:
    if not isinstance(size, int) or not 1 <= size <= max_size:
        raise ValueError(f"{name} must be an integer from 1 to {max_size}, got {size!r}")
