"""How `loadtests.quality` judges each data set's replies. It uses none of the product's code.

A scorer takes the test data, a function that sends one case, the HTTP client and the model's spec.
"""

import gzip
import io
from typing import NamedTuple

import nibabel
import numpy as np
from PIL import Image
from scipy.stats import betabinom
from sklearn.metrics import roc_auc_score

PUBLISHED_AUC = "the best method has the published ResNet-18's AUC of 0.944"


class Score(NamedTuple):
    quality: str
    wrong: np.ndarray | None  # for each case, by the task's meaning of an error
    targets: dict[str, bool]


def accepted(replies):
    return np.array([reply["decision"] == "accept" for reply in replies])


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def linked(http, reply, role):
    return http.get(reply["prediction"][role]).raise_for_status().content


def classify(path, send, spec):
    data = np.load(path)
    replies, truth = [send(png(image)) for image in data["test_images"]], data["test_labels"][:, 0]
    wrong = np.array(spec.classes)[truth] != [reply["prediction"]["label"] for reply in replies]
    return replies, truth, wrong


def blood(path, send, http, spec):
    replies, _, wrong = classify(path, send, spec)
    taken = accepted(replies)
    targets = {
        "95% accuracy": wrong.mean() <= 0.05,
        "75% accepted": taken.mean() >= 0.75,
        "at most 2% error among accepted": wrong[taken].sum() <= 0.02 * taken.sum(),
    }
    return Score(f"accuracy {1 - wrong.mean():.1%}", wrong, targets)


def pneumonia(path, send, http, spec):
    replies, truth, wrong = classify(path, send, spec)
    chances = [reply["prediction"]["probabilities"]["pneumonia"] for reply in replies]
    auc = roc_auc_score(truth, chances)
    quality = f"AUC {auc:.3f}, accuracy {1 - wrong.mean():.1%}"
    return Score(quality, wrong, {PUBLISHED_AUC: auc >= 0.944})


def retina(path, send, http, spec):
    data = np.load(path)
    answers = [send(png(image))["prediction"] for image in data["test_images"]]
    truth = data["test_labels"][:, 0]
    miss = np.abs([answer["value"] for answer in answers] - truth.astype(float))
    low, high = np.array([answer["interval"] for answer in answers]).T
    held = (low <= truth) & (truth <= high)
    # Both the calibration cases, two thirds of val, and the test cases are a sample.
    calibration = round(len(data["val_labels"]) * 2 / 3)
    rank = np.ceil((calibration + 1) * spec.policy.coverage)
    least, most = betabinom(len(truth), rank, calibration + 1 - rank).interval(0.95)
    quality = (
        f"coverage {held.mean():.1%}, width {np.mean(high - low):.2f}, mean miss {miss.mean():.2f}"
    )
    within = f"coverage within sampling error, {least / len(truth):.1%} to {most / len(truth):.1%}"
    return Score(quality, miss > spec.policy.tolerance, {within: least <= held.sum() <= most})


def fetal_head(path, send, http, spec):
    data = np.load(path)
    replies, overlaps, missed = [], [], []
    for image, truth in zip(data["test_images"], data["test_masks"] > 0, strict=True):
        replies.append(reply := send(png(image)))
        mask, outer = (
            np.asarray(Image.open(io.BytesIO(linked(http, reply, role)))) > 0
            for role in ("mask", "outer_mask")
        )
        overlaps.append(dice(mask, truth))
        missed.append(1 - outer[truth].mean())
    overlaps, taken = np.array(overlaps), accepted(replies)
    kept, deferred = (overlaps[part].mean() if part.any() else np.nan for part in (taken, ~taken))
    quality = (
        f"Dice {overlaps.mean():.3f} (accepted {kept:.3f}, deferred {deferred:.3f}), "
        f"outer mask holds {1 - np.mean(missed):.1%}"
    )
    targets = {
        "mean Dice 0.93": overlaps.mean() >= 0.93,
        "accepted cases score above deferred ones": kept > deferred,
        "the outer mask holds its bound": np.mean(missed) <= 1 - spec.policy.coverage,
    }
    return Score(quality, overlaps < spec.policy.min_dice, targets)


def hippocampus(path, send, http, spec):
    def segment(volume):
        reply = send(volume.to_bytes())
        return nibabel.Nifti1Image.from_bytes(gzip.decompress(linked(http, reply, "mask")))

    overlaps, aligned = [], []
    for file in sorted((path / "images").iterdir()):
        volume, truth = nibabel.load(file), nibabel.load(path / "labels" / file.name).get_fdata()
        # The same scan, stored along other axes, must give the same mask in space.
        turned = volume.as_reoriented([[2, -1], [0, 1], [1, -1]])
        masks = segment(volume), segment(turned)
        for sent, mask in zip((volume, turned), masks, strict=True):
            aligned.append(mask.shape == sent.shape and np.allclose(mask.affine, sent.affine))
        one, other = (nibabel.as_closest_canonical(mask).get_fdata() for mask in masks)
        aligned.append(np.mean(one != other) < 1e-4)
        overlaps.append([dice(masks[0].get_fdata() == n, truth == n) for n in (1, 2)])
    anterior, posterior = np.mean(overlaps, axis=0)
    quality = f"Dice {anterior:.3f} anterior, {posterior:.3f} posterior"
    return Score(quality, None, {"masks lie on their input's grid": all(aligned)})


def adult_xray(path, send, http, spec):
    """Too small and too noisy to score: one case goes to a reader, who gives a verdict."""
    case = send(png(np.load(path.with_suffix(".npz"))["images"][0]))["case_id"]
    verdict = {"lease": http.post("/reviews/claim").json()["lease"], "findings": ["Effusion"]}
    http.post(f"/reviews/{case}/verdict", json=verdict).raise_for_status()
    stored = http.get(f"/cases/{case}").json()["verdict"]["findings"] == ["Effusion"]
    return Score(f"{len(spec.classes)} findings", None, {"takes a verdict": stored})
