"""A person's answer, as JSON."""

from pydantic import StrictFloat

from triagate.spec import Section

MAX_ANSWER_BYTES = 2**28  # room for a volume's mask


class AnswerBody(Section):
    """The one field that the task takes. `mask` is a PNG, NIfTI or .npy file in base64."""

    label: str | None = None
    findings: list[str] | None = None
    value: StrictFloat | None = None
    mask: str | None = None
