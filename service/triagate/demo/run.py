"""`triagate demo`: build one example model, serve both, and send them real cases over HTTP."""

import asyncio
import csv
import io
import json
import secrets
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any

from PIL import Image

from triagate.api.server import serve
from triagate.arrays import Array
from triagate.auth import Caller
from triagate.build import build
from triagate.build.wording import describe_promise
from triagate.datasets import npz
from triagate.demo import holdout
from triagate.demo.story import Shift, Story
from triagate.errors import SetupError
from triagate.serving.service import Service
from triagate.serving.settings import Settings

MODELS = Path(import_module("triagate_models").__path__[0])


@dataclass(frozen=True)
class Replay:
    model: str
    title: str
    contents: Sequence[bytes]
    labels: Sequence[int] = ()
    urgency: str = "routine"
    shift: Shift | None = None  # what comes after it


def run_demo(xrays: Path | None, port: int) -> None:
    with tempfile.TemporaryDirectory(prefix="triagate-demo-") as temporary:
        folder, key = Path(temporary), f"demo-{secrets.token_hex(8)}"
        replays = [*_xrays(xrays), *_other_modalities()]
        print("Building breast-cytology from the Wisconsin table ...", flush=True)
        replays.insert(0, _build_cytology(folder, shifted=xrays is None))
        example = folder / "case.json"
        example.write_bytes(replays[0].contents[0])

        async def exercise(service: Service, url: str) -> None:
            for name, bundle in service.bundles.items():
                device = service.pool.models[name].device
                promise = describe_promise(bundle.manifest, service.ladder(name))
                print(f"\n{name}, on {device}: {promise}")
                for replay in replays:
                    if replay.model == name:
                        replies = await asyncio.to_thread(_send, replay, url, key)
                        print(f"  {_summary(replay, replies, bundle.manifest.spec.classes)}")
                        if replay.shift:
                            ids = (reply["case_id"] for reply in replies)
                            labels = dict(zip(ids, replay.labels, strict=True))
                            await Story(service, name, labels).tell(replay.shift)
            # A key that may also predict would not read blind.
            reader = await service.keys.create(Caller("reader", ["review"]), "admin")
            paused = next(replay.model for replay in replays if replay.shift)
            curl = f"curl -H 'Authorization: Bearer {key}'"
            print(
                f"\n{await service.queue.depth()} cases wait for a reader, random audits included."
                f"\nRead them in the console:\n\n  {url}/console#key={reader}\n"
                f"\nOr, as the admin, drop in a file such as {example}:\n"
                f"\n  {url}/console#/try?key={key}\n"
                f"\nSee why a model is paused:\n\n  {url}/console#/monitoring?key={key}\n"
                f"\nServing on {url} until Ctrl-C, which deletes the demo's cases."
                "\nEnd the pause, send a case, and claim one:\n"
                f"\n  {curl} -X POST {url}/models/{paused}/resume"
                f"\n  {curl} --data-binary @{shlex.quote(str(example))} "
                f"'{url}/predict?model=breast-cytology'"
                f"\n  {curl} -X POST {url}/reviews/claim",
                flush=True,
            )

        bundles = [folder / "breast-cytology", MODELS / "chest-xray" / "bundle"]
        serve(Settings(bundles, port=port, state=folder / "state", admin_key=key), exercise)


def _build_cytology(folder: Path, shifted: bool) -> Replay:
    from sklearn.datasets import load_breast_cancer

    table = load_breast_cancer()
    parts, columns = holdout.breast_cytology(table.data), table.feature_names.tolist()
    with (folder / "labelled.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [[*table.data[row], table.target[row]] for row in parts.build]
        csv.writer(file).writerows([[*columns, "label"], *rows])
    toml = MODELS / "breast-cytology" / "model.toml"
    build(toml, folder / "labelled.csv", folder / "breast-cytology")

    def contents(scale: float) -> list[bytes]:
        rows = (table.data[parts.demo] * scale).tolist()
        return [json.dumps(dict(zip(columns, row, strict=True))).encode() for row in rows]

    labels = table.target[parts.demo]
    shift = Shift("a simulated microscope that reads 25% low", contents(0.75), labels)
    title = "held-out biopsies"
    return Replay("breast-cytology", title, contents(1), labels, shift=shift if shifted else None)


def _xrays(path: Path | None) -> list[Replay]:
    if path is None:
        return []
    arrays, _ = npz.load(path, ["train_images", "train_labels", "test_images", "test_labels"])
    if len(arrays) < 4 or arrays["train_images"].shape != (4708, 28, 28):
        raise SetupError(f"{path} is not the 28 px PneumoniaMNIST file, pneumoniamnist.npz.")
    rows = holdout.chest_xray(arrays["train_images"]).demo
    contents = [*map(_png, arrays["train_images"][rows])]
    labels = arrays["train_labels"][rows].ravel().tolist()
    shift = Shift(
        "the data set's test split",
        [*map(_png, arrays["test_images"])],
        arrays["test_labels"].ravel().tolist(),
    )
    return [Replay("chest-xray", "held-out X-rays", contents, labels, shift=shift)]


def _png(image: Array) -> bytes:
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _other_modalities() -> list[Replay]:
    images = files("pydicom") / "data" / "test_files"
    return [
        Replay("chest-xray", f"{title} slice", [(images / name).read_bytes()], (), "urgent")
        for title, name in (("A CT", "CT_small.dcm"), ("An MR", "MR_small.dcm"))
    ]


def _send(replay: Replay, url: str, key: str) -> list[Any]:
    replies, headers = [], {"Authorization": f"Bearer {key}"}
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        path = f"/predict?model={replay.model}&urgency={replay.urgency}"
        for content in replay.contents:
            connection.request("POST", path, content, headers)
            replies.append(json.load(connection.getresponse()))
            if "detail" in replies[-1]:
                raise SetupError(replies[-1]["detail"])
    return replies


def _summary(replay: Replay, replies: list[Any], classes: list[str]) -> str:
    if not len(replay.labels):
        (reply,) = replies
        return f"{replay.title}: {reply['decision']} ({', '.join(reply['reasons'])})"
    wrong: dict[str, list[bool]] = {"accept": [], "review": []}
    for reply, label in zip(replies, replay.labels, strict=True):
        wrong[reply["decision"]].append(reply["prediction"]["label"] != classes[label])
    accepted, deferred = wrong["accept"], wrong["review"]
    return (
        f"{len(replies)} {replay.title}: {len(accepted)} accepted ({sum(accepted)} wrong), "
        f"{len(deferred)} sent to review (the model had {sum(deferred)} wrong)"
    )
