"""One large case: a JPEG 2000 radiograph, and a CT."""

import io
from functools import partial

import nibabel
import numpy as np
from imagecodecs import jpeg2k_encode
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate
from scipy.ndimage import zoom

from loadtests.wide import measure
from loadtests.wide.browser import DRAWN, chromium
from loadtests.wide.models import Model, boxes
from loadtests.wide.ways import Service
from tests.hospital.studies import image, new_uid

_WINDOW = 'kind = "volume", window = { low = -500, high = 500 }'


def radiograph(timings, work, quick):
    models = [Model(work / task, task).built(60) for task in ("classification", "segmentation")]
    for side in (95, 300) if quick else (950, 3000):
        random = np.random.default_rng(0)
        anatomy = zoom(random.uniform(500, 3500, (10, 10)), side / 10, order=1)
        pixels = (anatomy + random.normal(0, 12, anatomy.shape)).astype(np.uint16)
        dataset = dcmread(io.BytesIO(image(pixels, new_uid(), bits=12)))
        stream = jpeg2k_encode(pixels, codecformat="j2k", reversible=True, bitspersample=12)
        dataset.PixelData = encapsulate([stream])
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
        dataset.save_as(path := work / f"{side}.dcm")
        for model in models:
            name, every_way = f"JPEG 2000, {model.name}", model is models[0]
            _send(timings, name, f"{side:,} px", model, path, [path.read_bytes()], every_way)


def ct(timings, work, quick):
    """One model sees the scan shrunk, and one sees all of its voxels in tiles."""
    shrunk, tiled = (
        Model(
            work / key, "segmentation", "mc_dropout", 2, shape, f"{_WINDOW}, {key} = {[*shape]}", n
        )
        for key, shape, n in (("size", (64, 64, 64), 20), ("tile", (128, 128, 16), 2))
    )
    side = 64 if quick else 512
    for model in (shrunk, tiled):
        data = _labelled(model.folder / "data", model.shape, range(6))
        measure.command("build", model.toml, "--data", data, "--out", model.bundle)
    for slices in (3, 30) if quick else (30, 300):
        size, path = f"{slices} slices", work / f"ct-{slices}"
        path.mkdir()
        files = _series(_scan((slices, side, side), 0)[0])
        for number, file in enumerate(files):
            (path / f"{number}.dcm").write_bytes(file)
        _send(timings, "CT, shrunk", size, shrunk, path, files, True)
        _send(timings, "CT, in tiles", size, tiled, path, files, False)
        old, new = (
            _labelled(work / f"{slices}-{seeds[0]}", (side, side, slices), seeds)
            for seeds in (range(6), range(6, 8))
        )
        building = "build", shrunk.toml, "--data", old, "--out", work / f"bundle-{slices}"
        timings.note("build: 6 CTs, shrunk", size, measure.command, *building)
        judging = "evaluate", shrunk.bundle, "--data", new, "--damage", 0
        timings.note("evaluate: 2 CTs, shrunk", size, measure.command, *judging)


def _send(timings, name, size, model, path, files, every_way):
    """To a new service, whose memory owes nothing to another case. No model here is certified."""
    (work := model.folder / path.stem).mkdir()
    note = partial(_note, timings, name, size)
    if every_way:
        note("predict", measure.command, "predict", model.bundle, path, "--out", work / "out")
    with Service([model], work, "--workers", 1) as service, chromium() as load:
        ways = service.ways(model, files, batch=1 if len(files) > 1 else 2)
        for way, send in list(ways.items())[: None if every_way else 1]:
            note(way, measure.call, send, service)
        case_id = service.get("/cases", limit=1).json()["cases"][0]["case_id"]
        fetch = partial(service.get, f"/console/cases/{case_id}/input")
        note("console's input route", measure.call, fetch, service)
        if every_way:
            page = partial(load, service, "review", DRAWN)
            note("review page, until drawn", measure.call, page, service)


def _note(timings, name, size, way, *how):
    timings.note(f"{way}: {name}", size, *how)


def _scan(shape, seed):
    """Hounsfield units, and the mask of an organ."""
    random = np.random.default_rng(seed)
    mask = boxes(shape, 2, random)
    values = random.integers(-25, 25, shape, np.int16)
    values[mask > 0] += 200
    return values, mask


def _series(volume):
    study, tags = new_uid(), {"SeriesInstanceUID": new_uid(), "FrameOfReferenceUID": new_uid()}
    tags |= {"SOPClassUID": uid.CTImageStorage, "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
    tags |= {"PixelSpacing": [0.7, 0.7], "RescaleSlope": 1, "RescaleIntercept": 0}
    return [
        image(pixels, study, "CT", ImagePositionPatient=[0, 0, number], **tags)
        for number, pixels in enumerate(volume)
    ]


def _labelled(folder, shape, seeds):
    for seed in seeds:
        for part, values in zip(("images", "masks"), _scan(shape[::-1], seed), strict=True):
            (folder / part).mkdir(parents=True, exist_ok=True)
            nibabel.Nifti1Image(values.T, np.eye(4)).to_filename(folder / part / f"{seed}.nii")
    return folder
