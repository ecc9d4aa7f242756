"""Turns values into plain JSON and back, by their annotations. A value that would arrive changed is refused."""

from .codec import OUTPUT, PLAIN, Codec, codec_for, result_codec
from .errors import DecodeError, EncodeError

__all__ = ["OUTPUT", "PLAIN", "Codec", "DecodeError", "EncodeError", "codec_for", "result_codec"]
