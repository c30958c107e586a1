import numpy as np
import pytest

from triagate.console import raw
from triagate.inputs import nifti


@pytest.mark.parametrize("channels", [(), (2,)])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_a_volume_is_turned_into_the_viewers_order_plane_by_plane(dtype, channels, monkeypatch):
    """Left to NumPy, a large scan misses the processor's cache on every voxel."""
    volume = np.random.default_rng(0).integers(100, size=(3, 4, 5, *channels)).astype(dtype)
    shapes, copied = [], raw.copied
    monkeypatch.setattr(
        raw, "copied", lambda *given: shapes.append(given[0].shape) or copied(*given)
    )
    reply = raw.file_reply(nifti.encode(volume, None, None))
    assert bytes(reply.body) == volume.tobytes()
    assert int(reply.headers["Content-Length"]) == volume.nbytes
    assert shapes == [(3, 4, 5)] * max(channels, default=1)
