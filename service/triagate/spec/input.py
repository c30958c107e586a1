"""[input]: what a case is, and how it becomes the model's tensor."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from triagate.spec.base import Finite, Positive, Section, require, require_distinct

Side = Annotated[int, Field(gt=0, le=16384)]

_TABLE_KEYS = ("kind", "columns", "mean", "std")


class Window(Section):
    """In the modality's units. Named, since two bare numbers could be either pair."""

    low: Finite
    high: Finite

    @model_validator(mode="before")
    @classmethod
    def _from_level(cls, values: Any) -> Any:
        forms = "write { low = -160, high = 240 } or { level = 40, width = 400 }"
        require(isinstance(values, dict), forms)
        if set(values) == {"level", "width"}:
            require(all(isinstance(value, int | float) for value in values.values()), forms)
            level, half = values["level"], values["width"] / 2
            return {"low": level - half, "high": level + half}
        require(set(values) == {"low", "high"}, forms)
        return values

    @model_validator(mode="after")
    def _rises(self) -> Self:
        require(self.low < self.high, "low must be under high")
        return self


class Scope(Section):
    """The DICOM values that the model is meant for. An empty list allows any."""

    modality: list[str] = []
    body_part: list[str] = []
    view: list[str] = []
    untagged: Literal["review", "allow"] = "review"

    @field_validator("modality", "body_part", "view", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class InputSpec(Section):
    kind: Literal["image", "volume", "table"]
    size: list[Side] = []
    tile: list[Side] = []
    overlap: float = Field(default=0.25, ge=0, le=0.9)
    channels: int = Field(default=1, gt=0, le=1024)
    columns: list[str] = []
    mean: list[Finite] = [0.0]
    std: list[Positive] = [1.0]

    fit: Literal["resize", "crop", "pad", "centre"] = "resize"
    crop_fraction: float = Field(default=1.0, ge=0.1, le=1)
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos", "area"] = "bilinear"
    antialias: bool | None = None  # unless stated, images are and volumes are not
    spacing: list[Positive] = []  # in mm, along the tensor's axes
    orientation: str = "RAS"  # where a volume's tensor axes point, or "file"

    intensity: Literal["file", "window", "percentiles", "zscore", "zscore_nonzero", "raw"] = "file"
    window: Window | None = None
    percentiles: list[Annotated[float, Field(ge=0, le=100)]] = []

    scope: Scope | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """Of what the model takes: a case's tensor, or one tile of it."""
        if self.kind == "table":
            return (len(self.columns),)
        return (self.channels, *(self.size or self.tile))

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        implied = {"fit": "centre"} if values.get("spacing") else {}
        for key in ("window", "percentiles"):
            implied |= {"intensity": key} if values.get(key) else {}
        return implied | values

    def _stated(self, key: str) -> bool:
        return bool(getattr(self, key) != type(self).model_fields[key].default)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "table":
            require(self.columns, "a table needs columns, in the order that the model takes them")
            require_distinct(self.columns, "columns")
            for key in type(self).model_fields:
                fits = key in _TABLE_KEYS or not self._stated(key)
                require(fits, f"{key} is for images and volumes; a table has columns")
        else:
            require(not self.columns, "columns is for tables; an image has a size")
            self._check_geometry()
            self._check_intensity()
        count, unit = self.shape[0], "column" if self.kind == "table" else "channel"
        require(
            {len(self.mean), len(self.std)} <= {1, count},
            f"mean and std need one value, or one for each {unit} ({count})",
        )
        return self

    def _check_geometry(self) -> None:
        image = self.kind == "image"
        what, axes = (
            ("an image", "height, width") if image else ("a volume", "depth, height, width")
        )
        dimensions = 2 if image else 3
        require(not (self.size and self.tile), "give size or tile, not both")
        require(len(self.size or self.tile) == dimensions, f"{what} needs size = [{axes}], or tile")
        require(len(self.spacing) in (0, dimensions), f"spacing is [{axes}], in mm")
        require(not image or self.channels in (1, 3), "an image has 1 or 3 channels")
        require(self.tile or not self._stated("overlap"), "overlap needs tile")
        require(self.size or self.fit in ("resize", "centre"), "fit needs size; tiles cover a case")
        require(
            not self.spacing or self.fit == "centre",
            'scaling to size would undo spacing: leave fit out, or set it to "centre"',
        )
        require(self.fit == "crop" or self.crop_fraction == 1, 'crop_fraction needs fit = "crop"')
        require(
            self.antialias is not False or self.interpolation not in ("lanczos", "area"),
            f"{self.interpolation} is always antialiased",
        )
        require(not image or not self._stated("orientation"), "orientation is for volumes")
        pairs = sorted("RLAPSI".find(letter) // 2 for letter in self.orientation)
        require(
            self.orientation == "file" or pairs == [0, 1, 2],
            'orientation is "file", or one each of R or L, A or P, and S or I, such as "RAS"',
        )

    def _check_intensity(self) -> None:
        for key in ("window", "percentiles"):
            agrees = (self.intensity == key) == self._stated(key)
            require(agrees, f'{key} and intensity = "{key}" go together')
        if limits := self.percentiles:
            require(len(limits) == 2 and limits[0] < limits[1], "percentiles is [low, high]")
            require(limits[1] > 1, "percentiles run from 0 to 100, such as [0.5, 99.5]")
        require(
            self.intensity == "raw" or max(self.mean, default=0) <= 1,
            "mean and std apply to pixel values in 0..1: divide both by 255",
        )
