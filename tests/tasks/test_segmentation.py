import base64
import gzip
import io

import nibabel
import numpy as np
import pytest
from onnx import helper
from PIL import Image
from scipy.spatial.distance import pdist

from loadtests.servers import Triagate
from tests.auth.callers import new_key
from tests.programs import patched
from tests.support import encode, write_model
from tests.tasks.problems import send_verdict
from triagate.library import build, predict
from triagate.stats.conformal import risk_controlled_level
from triagate.stats.dice import dice, pairwise_dice

TOML = """
name = "spots"
task = "segmentation"
classes = ["background", "dark", "bright"]
model = {{ files = ["m.onnx"], output = "logits" }}
uncertainty = {{ method = "mc_dropout", passes = 6, augmentations = ["hflip", "rot90"] }}
data = {{ held_out = true }}
policy = {{ max_error = 0.1, min_dice = {{ dark = 0.85, bright = 0.8 }}, audit_rate = 0 }}
[input]
mean = [0.5]
{input}
"""

# Two seconds for any input, and a model that takes a tenth of one for each tile and member.
SLOW_TILES = """
import time
from triagate.runtime.onnx_member import OnnxMember as Member
from triagate.serving import process

process.time_limit, start = lambda *_: 2, Member.start
Member.start = lambda *call: time.sleep(0.1) or start(*call)
"""


def spots(shape, random):
    """A dark box and a bright one on grey, of which some are faint."""
    mask = np.zeros(shape, dtype=np.uint8)
    for number in (1, 2):
        box = [slice(start := random.integers(side // 2), start + side // 2) for side in shape]
        box[0] = slice(2, shape[0] // 2 - 2) if number == 1 else slice(shape[0] // 2, -4)
        mask[tuple(box)] = number
    contrast = random.uniform(0.1, 0.3)
    values = 0.5 + contrast * np.array([0, -1, 1])[mask] + random.normal(0, 0.03, shape)
    return (255 * values.clip(0, 1)).astype(np.uint8), mask


def built(folder, model_shape, input_keys, shapes):
    """The model compares each pixel with two levels, through eight units with dropout."""
    point = (1,) * len(model_shape)
    constants = {
        "first": np.ones((8, 1, *point), np.float32),
        "second": np.tile(np.float32([[0], [-5], [5]]), 8).reshape(3, 8, *point),
        "bias": np.float32([0, -5, -5]),
        "drop": np.float32(0.15),
    }
    nodes = [
        helper.make_node("Conv", ["x", "first"], ["hidden"]),
        helper.make_node("Dropout", ["hidden", "drop"], ["thinned"]),
        helper.make_node("Conv", ["thinned", "second", "bias"], ["y"]),
    ]
    write_model(folder / "m.onnx", nodes, constants, (1, *model_shape))
    (folder / "model.toml").write_text(TOML.format(input=input_keys))
    random = np.random.default_rng(0)
    images, masks = zip(*(spots(shape, random) for shape in shapes), strict=True)
    np.savez(folder / "data.npz", images=images, masks=masks)
    return build(folder / "model.toml", folder / "data.npz", folder / "bundle")


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    keys = 'kind = "image"\nsize = [24, 24]'
    return built(tmp_path_factory.mktemp("flat"), (24, 24), keys, [(48, 36)] * 400)


@pytest.fixture(scope="module")
def tiled(tmp_path_factory):
    keys = 'kind = "volume"\ntile = [8, 8, 8]'
    return built(tmp_path_factory.mktemp("tiled"), (8, 8, 8), keys, [(14, 10, 9)] * 12)


def test_dice_floors_and_outer_masks_hold_on_the_inputs_own_grid(flat, tmp_path):
    random = np.random.default_rng(1)
    images, masks = zip(*(spots((48, 36), random) for _ in range(300)), strict=True)
    np.savez(tmp_path / "new.npz", images=images)
    rows = []
    for result, truth in zip(
        predict(flat.path, tmp_path / "new.npz", out=tmp_path), masks, strict=True
    ):
        mask, *outer = (
            np.asarray(Image.open(result["prediction"][role]))
            for role in ("mask", "outer_mask_1", "outer_mask_2")
        )
        overlaps = [dice(mask == number, truth == number) for number in (1, 2)]
        held = [outer[number - 1][truth == number].mean() for number in (1, 2)]
        rows.append(
            [
                result["decision"] == "accept",
                overlaps[0] < 0.85 or overlaps[1] < 0.8,
                *held,
                outer[0].mean(),
            ]
        )
    accepted, wrong, *held, size = np.transpose(rows)
    assert accepted.mean() > 0.5
    assert wrong.mean() > 0.1 >= wrong[accepted > 0].mean()
    assert min(np.mean(held, axis=1)) > 0.94
    assert size.mean() < 0.3


def test_an_empty_mask_is_never_accepted(flat, tmp_path):
    image, mask = spots((48, 36), np.random.default_rng(4))
    (tmp_path / "one.png").write_bytes(encode(np.where(mask == 2, np.uint8(128), image)))
    (result,) = predict(flat.path, tmp_path / "one.png")
    assert result["prediction"]["structures"]["bright"] == {"voxels": 0, "predicted_dice": 0}
    assert result["decision"] == "review"


def test_maps_are_linked_but_hidden_from_the_reader_until_the_verdict(flat, tmp_path):
    image, mask = spots((60, 50), np.random.default_rng(4))
    with Triagate([flat.path], tmp_path / "state", "--workers", 1) as server:
        drawn = base64.b64encode(encode(mask)).decode()
        reply, verdict = send_verdict(server, encode(image // 4), mask=drawn)
        stored = server.http.get(verdict["mask"]).content
        assert np.array_equal(Image.open(io.BytesIO(stored)), mask)

        reader = new_key(server, "reader", "review")
        waiting = server.http.post("/predict", content=encode(image // 4)).json()
        for role in ("mask", "aleatoric", "epistemic"):
            links = [case["prediction"][role] for case in (reply, waiting)]
            seen = [server.http.get(link, headers=reader) for link in links]
            assert [each.status_code for each in seen] == [200, 404]
            assert Image.open(io.BytesIO(seen[0].content)).size == (50, 60)


def test_a_tiled_volume_comes_back_aligned_with_its_input(tiled, tmp_path):
    values, truth = spots((20, 13, 7), np.random.default_rng(4))
    values = np.array([128, 40, 220], dtype=np.uint8)[truth]
    affine = np.array([[0, -2, 0, 5], [1, 0, 0, -3], [0, 0, -3, 9], [0, 0, 0, 1.0]])
    content = nibabel.Nifti1Image(values, affine).to_bytes()
    with Triagate([tiled.path], tmp_path / "state", "--workers", 1) as server:
        drawn = nibabel.Nifti1Image(truth, affine).to_bytes()
        reply, verdict = send_verdict(server, content, mask=base64.b64encode(drawn).decode())
        links = reply["prediction"]["mask"], verdict["mask"]
        for link in links:
            mask = nibabel.Nifti1Image.from_bytes(gzip.decompress(server.http.get(link).content))
            assert np.array_equal(mask.affine, affine)
            assert dice(np.asarray(mask.dataobj) == 1, truth == 1) > 0.99


def test_the_time_limit_grows_with_the_tiles(tiled, tmp_path):
    content = nibabel.Nifti1Image(spots((20, 14, 14), np.random.default_rng(0))[0], np.eye(4))
    with patched(Triagate([tiled.path], tmp_path / "state"), SLOW_TILES) as server:
        assert server.http.post("/predict", content=content.to_bytes()).status_code == 200


def test_pairwise_dice_agrees_with_scipy():
    masks = np.random.default_rng(0).random((5, 300)) < 0.3
    assert pairwise_dice(masks) == pytest.approx(1 - pdist(masks, "dice").mean())
    assert pairwise_dice(np.zeros((5, 300), dtype=bool)) == 0


def test_risk_control_holds_its_expected_loss():
    random, levels, risks = np.random.default_rng(0), np.linspace(1, 0, 201), []
    for _ in range(2000):
        losses = (random.random((30, 1)) < levels).astype(float)  # the true risk is the level
        risks.append(levels[risk_controlled_level(losses, 0.1)])
    assert 0.06 < np.mean(risks) <= 0.1
