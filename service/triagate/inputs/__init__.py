"""From a case's bytes to the model's tensor: the one decoder of build, serving and review."""

from triagate.inputs.decoded import Decoded
from triagate.inputs.formats import decode, decode_parts
from triagate.inputs.grid import Grid
from triagate.inputs.mask import decode_mask
from triagate.inputs.tensor import Prepared, prepare

__all__ = ["Decoded", "Grid", "Prepared", "decode", "decode_mask", "decode_parts", "prepare"]
