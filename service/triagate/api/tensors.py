"""The Open Inference Protocol's bodies, with Triton's binary tensors, to and from cases."""

import base64
import io
import math
import struct
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from triagate.api.batch import check_count, check_values
from triagate.arrays import Array
from triagate.errors import BadRequest
from triagate.spec import InputSpec

HEADER_LENGTH = "inference-header-content-length"
_LENGTH = struct.Struct("<I")
_NUMBERS = {
    "BOOL": "?",
    **{f"UINT{bits}": f"<u{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": f"<i{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
}


class Parameters(Struct):
    binary_data_size: int | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False


class Input(Struct):
    shape: Annotated[list[Annotated[int, Meta(gt=0)]], Meta(min_length=1, max_length=8)]
    datatype: str
    data: list[Any] = []
    parameters: Parameters | None = None


class Output(Struct):
    name: str
    parameters: Parameters | None = None


class Inference(Struct):
    inputs: list[Input]
    outputs: list[Output] | None = None
    id: str | None = None
    parameters: Parameters | None = None

    def wanted(self, names: list[str]) -> dict[str, bool]:
        """The outputs to send, and for each whether as binary data."""
        usual = bool(self.parameters and self.parameters.binary_data_output)
        wanted = {}
        for output in self.outputs or map(Output, names):
            if output.name not in names:
                raise BadRequest(f"The outputs are: {', '.join(names)}.")
            binary = output.parameters.binary_data if output.parameters else None
            wanted[output.name] = usual if binary is None else binary
        return wanted


def read(body: bytes, header_length: int | None, spec: InputSpec) -> tuple[Inference, list[bytes]]:
    """The request, and the content of each case in it. The first axis runs over cases."""
    split = len(body) if header_length is None else header_length
    check_values(header := body[:split])
    try:
        request = msgspec.json.decode(header, type=Inference)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadRequest(f"This is not an inference request: {error}.") from None
    if len(request.inputs) != 1:
        raise BadRequest("Send one input tensor, of any name.")
    (tensor,) = request.inputs
    check_count(tensor.shape[0])
    size = tensor.parameters.binary_data_size if tensor.parameters else None
    if (size or 0) != len(body) - split:
        raise BadRequest("binary_data_size is not the number of bytes after the JSON header.")
    binary = None if size is None else memoryview(body)[split:]
    try:
        if tensor.datatype == "BYTES":
            return request, _files(tensor, binary)
        return request, [_as_file(case, spec) for case in _numbers(tensor, binary)]
    except ValueError, TypeError, OverflowError, struct.error:
        raise BadRequest("The tensor's data do not fit its shape and datatype.") from None


def _files(tensor: Input, binary: memoryview | None) -> list[bytes]:
    count = tensor.shape[0]
    if math.prod(tensor.shape) != count:
        raise BadRequest("A BYTES tensor has one file for each case: its shape is [N] or [N, 1].")
    if binary is None:
        return list(map(_from_text, np.array(tensor.data, dtype=object).reshape(count)))
    files, start = [], 0
    for _ in range(count):
        end = start + _LENGTH.size + _LENGTH.unpack_from(binary, start)[0]
        files.append(bytes(binary[start + _LENGTH.size : end]))
        start = end
    if start != len(binary):
        raise ValueError
    return files


def _from_text(text: Any) -> bytes:
    """JSON has no bytes: a file comes in base64, and a row as itself, which is never base64."""
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        return str.encode(text)


def _numbers(tensor: Input, binary: memoryview | None) -> Array:
    if (dtype := _NUMBERS.get(tensor.datatype)) is None:
        raise BadRequest(f"The datatype is BYTES or one of {', '.join(_NUMBERS)}.")
    if len(tensor.shape) < 2:
        raise BadRequest("The first axis runs over cases: give one case the shape [1, ...].")
    if binary is not None:
        return np.frombuffer(binary, dtype).reshape(tensor.shape)
    # Types first: beside one long text, numpy would make every number a text as long.
    if not set(map(type, np.array(tensor.data, dtype=object).ravel())) <= {bool, int, float}:
        raise ValueError
    given = np.array(tensor.data)
    if given.dtype.kind not in "biuf":
        raise ValueError
    with np.errstate(all="ignore"):
        values = given.astype(dtype)
    if values.dtype.kind != "f" and not np.array_equal(values, given):
        raise ValueError  # 0.5 or 300 as UINT8 would become another picture
    return values.reshape(tensor.shape)


def _as_file(case: Array, spec: InputSpec) -> bytes:
    if spec.kind == "table":
        return msgspec.json.encode(case.ravel().tolist())
    file = io.BytesIO()
    np.save(file, case, allow_pickle=False)
    return file.getvalue()


def write(
    about: dict[str, Any], outputs: dict[str, list[str]], wanted: dict[str, bool]
) -> tuple[bytes, dict[str, str]]:
    """A reply's body and headers. Every output is a BYTES tensor with an element for each case."""
    described, binaries = [], []
    for name, binary in wanted.items():
        tensor: dict[str, Any] = {"name": name, "datatype": "BYTES", "shape": [len(outputs[name])]}
        if binary:
            elements = [text.encode() for text in outputs[name]]
            binaries.append(b"".join(_LENGTH.pack(len(each)) + each for each in elements))
            tensor["parameters"] = {"binary_data_size": len(binaries[-1])}
        else:
            tensor["data"] = outputs[name]
        described.append(tensor)
    header = msgspec.json.encode(about | {"outputs": described})
    if not binaries:
        return header, {"content-type": "application/json"}
    headers = {"content-type": "application/octet-stream", HEADER_LENGTH: str(len(header))}
    return b"".join([header, *binaries]), headers
