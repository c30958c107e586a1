"""A bundle: an immutable folder with a compiled model, its settings and its certificate."""

from triagate.bundle.folder import Bundle, open_bundle, seal
from triagate.bundle.manifest import Bound, Certificate, Guard, Ladder, Manifest, Stage
from triagate.bundle.seen import Seen
from triagate.runtime.loading import Precision

__all__ = [
    "Bound",
    "Bundle",
    "Certificate",
    "Guard",
    "Ladder",
    "Manifest",
    "Precision",
    "Seen",
    "Stage",
    "open_bundle",
    "seal",
]
