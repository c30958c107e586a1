"""A series as the decoder takes it: one zip of its DICOM files."""

import hashlib
import io
import zipfile
from collections.abc import Iterable


def zip_series(files: Iterable[bytes]) -> bytes:
    """The same files give the same bytes, in any order and at any time, so a retry is one case."""
    named = {hashlib.sha256(file).hexdigest(): file for file in files}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(named):
            archive.writestr(zipfile.ZipInfo(f"{name}.dcm"), named[name])
    return buffer.getvalue()
