"""Who saw, decided and changed what: the event log, chained by hashes."""

from triagate.audit.trail import Trail
from triagate.cases.notes import entry

__all__ = ["Trail", "entry"]
