"""`triagate init` on models as people save them, and bundles that torch serves."""

import argparse
import json
import re
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import torch
from onnx import helper
from PIL import Image

from tests.methods import networks
from tests.programs import invoke
from tests.support import ROOT, bars, encode, write_bars_model, write_model
from triagate.errors import SetupError
from triagate.inputs import decode, prepare
from triagate.library import build, predict
from triagate.methods.members import compile_members
from triagate.methods.pytorch.checkpoint import load_weights, read_weights
from triagate.runtime import factories
from triagate.runtime.architectures import build_architecture
from triagate.runtime.members import load_member
from triagate.spec import read_spec

pytestmark = pytest.mark.filterwarnings("ignore")
PICTURE = Image.fromarray(bars(1)[0][0]).resize((90, 70), Image.Resampling.BICUBIC).convert("RGB")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])


def init(*arguments):
    return invoke("init", *arguments).output


def served(folder):
    """What the model that model.toml describes gives for PICTURE's file."""
    spec = read_spec(folder / "model.toml")
    (bundle := folder / "compiled").mkdir()
    (plan,) = compile_members(spec, folder, bundle, "none")
    member = load_member(plan, bundle, "key", 1, "cpu", 1)
    tensor = prepare(decode(encode(PICTURE), spec.input), spec.input).tensor
    return spec, member.run(member.start(tensor[None]), range(1))[0][0, 0]


def test_what_is_not_known_stops_the_build_until_it_is_stated(tmp_path):
    write_bars_model(tmp_path / "bars.onnx")
    said = init("bars.onnx", "--out", "project")
    assert all(word in said for word in ("model.output", "data.held_out", "classes", "input"))
    toml = tmp_path / "project" / "model.toml"
    with pytest.raises(SetupError, match=r"model.output is missing.*held_out must be true"):
        read_spec(toml)
    toml.write_text(toml.read_text().replace("# output", "output").replace("= false", "= true"))
    spec = read_spec(toml)
    assert (spec.input.shape, len(spec.classes)) == ((1, 12, 12), 3)
    assert (spec.uncertainty.method, spec.model.files) == ("mc_dropout", ["../bars.onnx"])
    with pytest.raises(SetupError, match="--force"):
        init("bars.onnx", "--out", "project")
    assert read_spec(toml) == spec


@pytest.mark.parametrize(
    ("shape", "options", "kind", "left"),
    [
        ((4,), ["--task", "multilabel"], "table", []),
        ((2,), ["--task", "regression", "--output", "mean_variance"], "table", ["tolerance"]),
        ((1, 6, 8), [], "image", ["min_dice"]),
        ((2, 4, 6, 8), ["--task", "segmentation"], "volume", ["min_dice"]),
    ],
)
def test_every_task(tmp_path, shape, options, kind, left):
    write_model(tmp_path / "m.onnx", [helper.make_node("Sigmoid", ["x"], ["y"])], {}, shape)
    said = init("m.onnx", "--held-out", *options)
    assert re.findall(r"policy\.(\w+)", said) == left
    toml = tmp_path / "model.toml"
    toml.write_text(re.sub(r"# (tolerance|min_dice) =", r"\1 =", toml.read_text()))
    spec = read_spec(toml)
    assert (spec.input.kind, spec.input.shape) == (kind, shape)
    assert spec.model.output == ("mean_variance" if "regression" in options else "probabilities")


def test_a_graph_with_its_channels_last_gets_them_there(tmp_path):
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["y"]),
    ]
    weights = np.random.default_rng(0).normal(size=(70 * 90 * 3, 2)).astype(np.float32)
    write_model(tmp_path / "keras.onnx", nodes, {"weights": weights}, (70, 90, 3))
    init("keras.onnx", "--held-out", "--output", "logits")
    assert served(tmp_path)[1] == pytest.approx(np.ravel(PICTURE) / 255 @ weights, abs=1e-2)


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
def test_a_hugging_face_folder_answers_as_in_transformers(tmp_path, runtime):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.ViTConfig(
        **sizes,
        image_size=32,
        intermediate_size=8,
        initializer_range=0.2,
        attention_probs_dropout_prob=0.1,
        id2label={0: "crane", 1: 'Crâne "nu"', 2: "Crane"},
    )
    model = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32}, image_mean=0.3)
    for part in (model, processor):
        part.save_pretrained("vit")
    assert "input:" not in init("vit", "--held-out", "--runtime", runtime)
    spec, logits = served(tmp_path)
    expected = model(**processor(PICTURE, return_tensors="pt")).logits[0]
    assert logits == pytest.approx(expected.detach().numpy(), abs=0.02)
    assert spec.classes == ["crane (0)", 'Crâne "nu"', "Crane (2)"]
    assert spec.uncertainty.method == "mc_dropout"
    assert compile_members(spec, tmp_path, tmp_path / "compiled", "dropout")[0].varies


def test_a_timm_folder_answers_as_in_timm(tmp_path):
    import timm

    model = timm.create_model("test_resnet", num_classes=2).eval()
    timm.models._hub.save_for_hf(model, "small", model_config={"label_names": ["well", "ill"]})
    assert "input:" not in init("small", "--held-out", "--runtime", "torch")
    spec, logits = served(tmp_path)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    assert logits == pytest.approx(model(transform(PICTURE)[None])[0].detach().numpy(), abs=1e-3)
    assert (spec.classes, spec.input.fit) == (["well", "ill"], "crop")


def test_classes_and_channels_are_read_from_a_checkpoint(tmp_path):
    import torchvision

    model = torchvision.models.squeezenet1_1(num_classes=4)
    model.features[0] = torch.nn.Conv2d(1, 64, 3, 2)
    torch.save(model.state_dict(), "net.pth")
    init("net.pth", "--arch", "torchvision:squeezenet1_1", "--runtime", "torch", "--size", "48")
    written = tomllib.loads((tmp_path / "model.toml").read_text())
    assert written["model"]["arch"] == ["torchvision:squeezenet1_1(num_classes=4, in_chans=1)"]
    assert (written["input"]["channels"], len(written["classes"])) == (1, 4)


def prefixed(weights, prefix):
    return {prefix + name: value for name, value in weights.items()}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda weights: {"state_dict": prefixed(weights, "module."), "args": argparse.Namespace()},
        lambda weights: {"model_state_dict": prefixed(weights, "_orig_mod."), "epoch": 3},
        lambda weights: {"state_dict": prefixed(weights, "net.") | {"loss.weight": torch.ones(3)}},
    ],
)
def test_wrapped_weights_are_the_same_weights(tmp_path, wrap):
    trained, fresh = networks.Residual(), networks.Residual()
    torch.save(wrap(trained.state_dict()), "last.ckpt")
    load_weights(fresh, read_weights(tmp_path / "last.ckpt"), "last.ckpt")
    torch.testing.assert_close(fresh.state_dict(), trained.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda weights: networks.certain(), "holds a Python object"),
        (lambda weights: {"epoch": 3}, "has no weights"),
        (lambda weights: dict(list(weights.items())[:-1]), r"1 missing \(4.bias"),
        (lambda weights: weights | {"5.bias": torch.ones(1)}, "1 left over"),
        (lambda weights: weights | {"4.bias": torch.ones(9)}, r"is \[9\], not \[3\]"),
        (lambda weights: prefixed(weights, "raw.") | prefixed(weights, "ema."), "2 times"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_and_nothing_is_written(tmp_path, spoil, message):
    torch.save(spoil(networks.certain().state_dict()), "net.pt")
    with pytest.raises(SetupError, match=message):
        init("net.pt", "--arch", f"{networks.__file__}:certain", "--size", "12")
    assert [file.name for file in tmp_path.iterdir()] == ["net.pt"]


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        ("collections:OrderedDict", "TRIAGATE_TRUST_CODE"),
        ("timm:test_resnet(pretrained=True)", "asks for weights"),
        ("timm:local-dir:folder", "not an architecture"),
        ("timm:test_resnet(num_classes=len('ab'))", "plain values"),
    ],
)
def test_an_architecture_neither_fetches_nor_runs_code_by_itself(tmp_path, arch, message):
    with pytest.raises(SetupError, match=message):
        build_architecture(arch, tmp_path)


def test_a_bundle_runs_its_own_factory_only_once_that_is_trusted(tmp_path, monkeypatch):
    torch.save(networks.Residual().state_dict(), "net.pt")
    options = ["--runtime", "torch", "--size", "12", "--output", "logits", "--held-out"]
    init("net.pt", "--arch", f"{networks.__file__}:Residual", *options)
    images, labels = bars(40)
    np.savez("data.npz", images=images, labels=labels)
    bundle = build("model.toml", "data.npz", "bundle").path
    files = {file.name for file in bundle.iterdir()}
    assert {"member0.py", "member0.safetensors"} <= files

    monkeypatch.setattr(factories, "_chosen_here", set())  # as in another process
    with pytest.raises(SetupError, match=r"member0\.py:Residual") as refusal:
        list(predict(bundle, "data.npz"))
    monkeypatch.setenv(*re.search(r"(TRIAGATE_TRUST_CODE)=(\w+)", str(refusal.value)).groups())
    assert [result["passes"] > 1 for result in predict(bundle, "data.npz")] == [True] * 40
    assert {file.name for file in bundle.iterdir()} == files


def imported_by(code, *arguments):
    ending = "\nimport json, sys; print(json.dumps(list(sys.modules)))"
    command = [sys.executable, "-c", code + ending, *map(str, arguments)]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    return set(json.loads(run.stdout.splitlines()[-1])), run.stdout


def test_an_onnx_model_needs_no_torch(tmp_path, bundle):
    write_bars_model(tmp_path / "bars.onnx")
    code = (
        "import sys; from triagate.cli import app; from triagate.library import predict\n"
        "app(['init', sys.argv[1], '--out', sys.argv[2]], standalone_mode=False)\n"
        "next(iter(predict(sys.argv[3], sys.argv[4])))"
    )
    data = bundle.path.parent / "data.npz"
    modules, _ = imported_by(code, tmp_path / "bars.onnx", tmp_path, bundle.path, data)
    assert "onnxruntime" in modules
    assert "torch" not in modules


def test_the_gpu_script_runs_on_a_cpu_with_torch_alone():
    code = (
        "from loadtests import gpu\ntry: gpu.main()\nexcept SystemExit as end: assert not end.code"
    )
    options = "--device cpu --runtime torch --workload dropout --batch 2 --seconds 0"
    modules, printed = imported_by(code, *options.split())
    assert "All results agree" in printed
    assert not modules & {"onnxruntime", "onnx", "fastapi", "uvicorn", "redis"}
