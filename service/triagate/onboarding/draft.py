"""The model.toml that `init` writes. What it cannot know is marked, or left for build to refuse."""

import json
import math
import textwrap
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from triagate.errors import SetupError
from triagate.onboarding.facts import Choices, Facts
from triagate.spec import DEFAULT_PASSES, SAMPLED, Spec, describe_errors
from triagate.spec.root import OUTPUTS as OUTPUTS
from triagate.spec.root import TaskName
from triagate.tasks import task_for

_OTHER_METHODS = (
    'Any trained model can also use "laplace" (except to segment), "tta" with augmentations = '
    '["hflip"], or "mc_dropout" with insert_dropout = 0.1.'
)
_DROPPED = (
    "If it was trained with dropout, its export left that out: give init the checkpoint and --arch."
)
_TABLE = (
    "For a table of labels, name its columns. A patient's cases must count once, or the "
    "certificate is false: DICOM's PatientID and a column named so are found, and no other."
)


@dataclass
class Draft:
    lines: list[str] = field(default_factory=list)
    todo: list[str] = field(default_factory=list)  # build refuses until these are done
    confirm: list[str] = field(default_factory=list)
    # With a stand-in for whatever is left to do, so that the rest can be checked now.
    values: dict[str, Any] = field(default_factory=dict)
    _section: str = ""

    def section(self, name: str) -> None:
        self._section = name
        self.lines += ["", f"[{name}]"]

    def note(self, text: str) -> None:
        self.lines += textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="# ")

    def set(self, key: str, value: Any, line: str = "") -> None:
        section = self.values.setdefault(self._section, {}) if self._section else self.values
        section[key] = value
        self.lines.append(line or f"{key} = {_toml(value)}")

    def leave(self, key: str, stand_in: Any, advice: str, line: str = "") -> None:
        self.todo.append(f"{self._section}.{key}: {advice}")
        self.note(f"TO DO: {advice}")
        self.set(key, stand_in, line or f"# {key} = {_toml(stand_in)}")

    def ask(self, what: str, advice: str) -> None:
        self.confirm.append(f"{what}: {advice}")
        self.note(f"CONFIRM: {advice}")


def write_draft(name: str, members: list[Facts], choices: Choices) -> Draft:
    draft, facts = Draft(), members[0]
    spatial = len([size for size in facts.output_shape if size > 1]) > 1
    task = choices.task or facts.task or ("segmentation" if spatial else "classification")
    draft.set("name", name)
    if not choices.task:
        draft.ask("task", "One of classification, multilabel, regression and segmentation.")
    draft.set("task", task)
    if task != "regression":
        _classes(draft, task, facts, choices)
    known_output = _model(draft, task, members, choices)

    draft.section("input")
    if facts.input_known:
        draft.note(facts.input_note)
    else:
        draft.ask("input", f"{facts.input_note} Each key must be as it was in training.")
    if facts.input["kind"] == "image":
        draft.note("size is height, width. mean and std apply to pixel values in 0..1.")
    for key, value in facts.input.items():
        draft.set(key, value)

    _uncertainty(draft, members, choices)
    _data_and_policy(draft, task, choices)
    try:
        spec = Spec.model_validate(draft.values)
    except ValidationError as error:
        raise SetupError(f"These options conflict: {describe_errors(error.errors())}") from None
    if known_output or task != "regression":
        for member in members:
            task_for(spec).check_shape(member.output_shape, member.file)
    return draft


def _classes(draft: Draft, task: TaskName, facts: Facts, choices: Choices) -> None:
    classes, shape = choices.classes or facts.classes, facts.output_shape
    if not classes:
        count = math.prod(shape)
        if task == "segmentation":
            count = shape[0] if len(shape) > len(facts.input.get("size", [])) else 1
        classes = [str(n) for n in range(count if task == "multilabel" else max(count, 2))]
        first = ", with the background first" if task == "segmentation" else ""
        draft.ask("classes", f"Name them, in the order of the model's outputs{first}.")
    elif not choices.classes:
        draft.note("From the model's configuration, in the order of its outputs.")
    draft.set("classes", classes)


def _model(draft: Draft, task: TaskName, members: list[Facts], choices: Choices) -> bool:
    """Whether the meaning of the output is known."""
    draft.section("model")
    draft.set("files", [member.file for member in members])
    if choices.runtime == "torch":
        draft.set("runtime", "torch")
        draft.set("arch", [member.arch for member in members])
    if choices.output_name:
        draft.set("output_name", choices.output_name)
    output = choices.output or ("evidence" if choices.method == "evidential" else None)
    if not output and task != "regression" and len({member.output for member in members}) == 1:
        output = members[0].output
        draft.note(members[0].output_note)
    if output:
        draft.set("output", output)
    else:
        meanings = ", ".join(OUTPUTS[task])
        advice = f"Say what the model gives, and take the # off its line: one of {meanings}."
        draft.leave("output", OUTPUTS[task][0], advice)
    return bool(output)


def _uncertainty(draft: Draft, members: list[Facts], choices: Choices) -> None:
    draft.section("uncertainty")
    method = choices.method
    if method is None:
        if choices.output == "evidence":
            method = "evidential"
        elif all("normal" in member.noise for member in members):
            method = "bayesian"
            draft.note("The model draws normal noise, as variational weights do.")
        elif all(member.noise for member in members):
            method = "mc_dropout"
            draft.note("The model has dropout, which stays on in every pass.")
        elif len(members) > 1:
            method = "ensemble"
        else:
            method = "softmax"
            draft.note("The model has no dropout, and one pass cannot show what it does not know.")
            if not members[0].arch:
                draft.note(_DROPPED)
            draft.note(_OTHER_METHODS)
    draft.set("method", method)
    if method in SAMPLED:
        draft.set("passes", DEFAULT_PASSES)
    if method == "mc_dropout" and not all(member.noise for member in members):
        draft.note("The model has no dropout of its own, so this goes before its last layer.")
        draft.set("insert_dropout", 0.1)
    if method == "tta":
        draft.leave("augmentations", ["hflip"], "List changes that leave a case's label as it is.")


def _data_and_policy(draft: Draft, task: TaskName, choices: Choices) -> None:
    draft.section("data")
    if choices.held_out:
        draft.set("held_out", True)
    else:
        advice = "Set it to true, if no case that you will build on was used to train the model."
        draft.leave("held_out", True, advice, line="held_out = false")
    draft.note(_TABLE)
    columns = {"file_column": "file", "label_column": "label", "patient_column": "patient_id"}
    if draft.values["input"]["kind"] == "table":
        del columns["file_column"]
    draft.lines += [f"# {key} = {_toml(name)}" for key, name in columns.items()]
    draft.section("policy")
    if task == "regression":
        draft.leave("tolerance", 1.0, "The miss that is an error, in the target's units.")
    if task == "segmentation":
        draft.leave("min_dice", 0.8, "The Dice under which a mask is an error.")
    draft.note("Among accepted cases, at most max_error are wrong, with this confidence.")
    draft.set("max_error", 0.02)
    draft.set("confidence", 0.95)


def _toml(value: Any) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    text = json.dumps(value, ensure_ascii=False)
    if isinstance(value, list) and len(text) > 80:
        return "[\n" + "".join(f"    {_toml(item)},\n" for item in value) + "]"
    return text
