"""What the sections of model.toml share."""

import difflib
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

Share = Annotated[float, Field(gt=0, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
_NAME = r"^[A-Za-z0-9][A-Za-z0-9._@-]*$"
Name = Annotated[str, Field(pattern=_NAME, max_length=64)]
_PLAINER = {  # than pydantic's words, by its type of error
    "list_type": "give a list, in square brackets",
    "ip_any_network": "give an address, or a network by its first address, as in 10.2.0.0/16",
    "url_parsing": "give a whole URL, which begins with https:// or http://",
}


def plain(name: str) -> str:
    """A class or column name without the differences that people do not mean."""
    return " ".join(name.replace("_", " ").split()).casefold()


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def require_distinct(names: list[str], key: str) -> None:
    distinct = {plain(name) for name in names} - {""}
    require(len(distinct) == len(names), f"{key} must differ by more than case and spacing")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(key, cls.model_fields, n=1)
                known = ", ".join(cls.model_fields)
                hint = f"did you mean {close[0]!r}?" if close else f"the keys are {known}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return values


def describe_errors(errors: Any) -> str:
    """Pydantic's findings as one message, without the values that it would quote."""
    findings = []
    for error in errors[:5]:
        place = ".".join(str(part) for part in error["loc"])
        text = _PLAINER.get(error["type"], error["msg"]).removeprefix("Value error, ")
        if error["type"] == "missing":
            findings.append(f"{place} is missing")
        elif error["type"] == "json_invalid":
            findings.append("The body is not valid JSON")
        elif error["type"] == "list_type" and isinstance(error.get("input"), dict):
            findings.append(f"{place} is a list. In TOML, head each entry with [[{place}]]")
        elif error.get("ctx", {}).get("pattern") == _NAME:
            findings.append(
                f"{place}: use letters, digits and, after the first, any of ._@- (no spaces)"
            )
        else:
            findings.append(f"{place}: {text}" if place else text)
    message = "; ".join(findings)
    return message if message.endswith("?") else message + "."
