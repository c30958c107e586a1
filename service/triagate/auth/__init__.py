"""Who may do what."""

from triagate.auth.callers import Caller, Role
from triagate.auth.keys import Keys

__all__ = ["Caller", "Keys", "Role"]
