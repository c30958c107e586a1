"""A bundle: an immutable folder with a compiled model, its settings and its certificate."""

from triagate.bundle.folder import Bundle, Certified, open_bundle, seal
from triagate.bundle.manifest import Bound, Certificate, Guard, Ladder, Manifest, Stage, Trial
from triagate.bundle.seen import Seen
from triagate.runtime.device import Precision

__all__ = [
    "Bound",
    "Bundle",
    "Certificate",
    "Certified",
    "Guard",
    "Ladder",
    "Manifest",
    "Precision",
    "Seen",
    "Stage",
    "Trial",
    "open_bundle",
    "seal",
]
