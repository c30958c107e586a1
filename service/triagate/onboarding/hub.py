"""A timm or Hugging Face model, by name or from a folder, with what its configuration says."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import nn

from triagate.errors import SetupError, TriagateError
from triagate.inputs import Decoded, prepare
from triagate.onboarding.facts import Facts
from triagate.runtime.architectures import Architecture, hub_class
from triagate.spec import InputSpec, plain

_INTERPOLATIONS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "area"}  # Pillow's
_SAME_PREPARATION = 0.02  # mean difference, in units of the tensor's spread


def open_hub_model(name: str, config_file: Path) -> tuple[nn.Module, Facts]:
    """A Hugging Face model's architecture is its configuration, written to `config_file`."""
    try:
        if Path(name).is_dir():
            config = json.loads((Path(name) / "config.json").read_bytes())
            place = f"local-dir:{name}"
        elif "/" in name:
            from huggingface_hub import hf_hub_download

            config = json.loads(Path(hf_hub_download(name, "config.json")).read_bytes())
            place = f"hf-hub:{name}"
        else:
            return _timm(name, {})
        if "architecture" in config:
            return _timm(place, config)
        return _transformers(name, config, config_file)
    except TriagateError, ModuleNotFoundError:
        raise
    except Exception as error:  # three libraries and the network share no other base
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(
            f"{name} is not a file, or a timm or Hugging Face model that can be loaded: {cause}"
        ) from None


def _timm(place: str, config: dict[str, Any]) -> tuple[nn.Module, Facts]:
    import timm
    import timm.data

    data: Any = timm.data
    model: Any = timm.create_model(place, pretrained=True)
    if not model.num_classes:
        raise SetupError(f"{place} has no classifying head. Fine-tune it with one first.")
    stated, settings = model.pretrained_cfg, data.resolve_model_data_config(model)
    classes = config.get("label_names") or stated.get("label_names") or []
    if isinstance(classes, dict):
        classes = [classes.get(str(n), f"class {n}") for n in range(model.num_classes)]
    if not classes and "_in1k" in f"_{stated.get('tag')}" and model.num_classes == 1000:
        names = data.ImageNetInfo("imagenet-1k")
        classes = [names.index_to_description(n) for n in range(1000)]
    arguments = {"num_classes": model.num_classes, **config.get("model_args", {})}
    if settings["input_size"][0] != 3:
        arguments["in_chans"] = settings["input_size"][0]
    if stated.get("fixed_input_size") and "img_size" not in arguments:
        arguments["img_size"] = tuple(settings["input_size"][1:])
    facts = Facts(
        input=timm_input(settings),
        classes=_distinct(classes),
        arch=str(Architecture("timm", stated["architecture"], arguments)),
    )
    _compare(facts, data.create_transform(**settings))
    return model, facts


def timm_input(settings: dict[str, Any]) -> dict[str, Any]:
    channels, *size = settings["input_size"]
    keys = {"size": size, "channels": channels, "interpolation": settings["interpolation"]}
    keys |= {"mean": list(settings["mean"]), "std": list(settings["std"])}
    if settings["crop_mode"] == "center":
        keys |= {"fit": "crop", "crop_fraction": min(settings["crop_pct"], 1.0)}
    return keys


def _transformers(name: str, config: dict[str, Any], config_file: Path) -> tuple[nn.Module, Facts]:
    import transformers

    library: Any = transformers
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    model, loading = hub_class(config).from_pretrained(
        name,
        trust_remote_code=False,
        attn_implementation="eager",
        dtype="float32",
        output_loading_info=True,
    )
    if missing := sorted(loading["missing_keys"]):  # transformers would fill them in at random
        raise SetupError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    config.pop("_name_or_path", None)  # it may be a path on the training machine
    config_file.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
    labels = model.config.id2label
    classes = [labels[n] for n in range(len(labels))]
    facts = Facts(
        task="multilabel" if config.get("problem_type") == "multi_label_classification" else None,
        classes=[] if classes[0] == "LABEL_0" else _distinct(classes),
        arch=f"transformers:{config_file.name}",
    )
    if config.get("problem_type") == "regression":
        facts.task = "regression"
    side = config.get("image_size")
    facts.input = {"channels": config.get("num_channels", 3)}
    facts.input |= {"size": [side, side]} if isinstance(side, int) else {}
    try:
        processor = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except OSError:  # saved without one
        return model, facts
    facts.input |= _processor_input(processor.to_dict())
    _compare(facts, lambda image: processor(image, return_tensors="pt")["pixel_values"][0])
    return model, facts


def _processor_input(settings: dict[str, Any]) -> dict[str, Any]:
    size = dict(settings.get("size") or {})
    edge, share = size.get("shortest_edge"), settings.get("crop_pct")
    keys: dict[str, Any] = {"size": [edge, edge] if edge else [size["height"], size["width"]]}
    if settings.get("do_center_crop"):
        crop = dict(settings["crop_size"])
        fraction = round(min(crop["height"] / keys["size"][0], 1.0), 4)
        keys = {"size": [crop["height"], crop["width"]], "fit": "crop", "crop_fraction": fraction}
    elif edge and share and edge < 384:  # as ConvNeXt and ResNet, which stretch larger inputs
        keys |= {"fit": "crop", "crop_fraction": share}
    keys["interpolation"] = _INTERPOLATIONS.get(int(settings.get("resample", 2)), "bilinear")
    if settings.get("do_normalize"):
        keys |= {name: np.ravel(settings[f"image_{name}"]).tolist() for name in ("mean", "std")}
    return keys


def _compare(facts: Facts, theirs: Callable[[Image.Image], Any]) -> None:
    """Prepare one picture both ways, so that a step that [input] lacks does not go unseen."""
    spec = InputSpec(kind="image", **facts.input)
    coarse = np.random.default_rng(0).integers(256, size=(5, 6, 3), dtype=np.uint8)
    picture = Image.fromarray(coarse).resize((480, 400), Image.Resampling.BICUBIC)
    picture = picture.convert("RGB" if spec.channels == 3 else "L")
    ours, expected = prepare(Decoded(np.asarray(picture)), spec).tensor, np.asarray(theirs(picture))
    facts.input_known = bool(
        ours.shape == expected.shape
        and np.abs(ours - expected).mean() < _SAME_PREPARATION * expected.std()
    )
    facts.input_note = (
        "From the model's configuration. On a test picture it matches the model's own steps."
        if facts.input_known
        else "On a test picture this DIFFERS from the model's own steps, which may cost accuracy."
    )


def _distinct(names: list[str]) -> list[str]:
    """ImageNet, for one, has two classes called crane."""
    counts = Counter(map(plain, names))
    return [name if counts[plain(name)] == 1 else f"{name} ({n})" for n, name in enumerate(names)]
