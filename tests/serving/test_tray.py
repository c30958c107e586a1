"""Inputs and outcomes of every size, by shared memory or by the socket, in one batch."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from loadtests.servers import Triagate


def test_each_case_keeps_its_own_pixels_whichever_way_they_travel(bundle, tmp_path):
    random = np.random.default_rng(0)
    images = [random.integers(0, 256, (side, side), np.uint8) for side in [12, 400, 900, 40] * 6]
    images.append(random.integers(0, 256, (6000, 6000), np.uint8))  # more than the tray holds

    def sent_and_kept(image):
        np.save(file := io.BytesIO(), image)
        case = server.http.post("/predict", content=file.getvalue()).json()
        assert case["decision"] == "review"
        return server.http.get(f"/cases/{case['case_id']}/input").content

    with Triagate([bundle.path], tmp_path / "state") as server, ThreadPoolExecutor(12) as threads:
        for image, kept in zip(images, threads.map(sent_and_kept, images), strict=True):
            np.testing.assert_array_equal(Image.open(io.BytesIO(kept)), image)
