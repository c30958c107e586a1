"""Who may do what."""

from triagate.auth.keys import Caller, Keys, Role

__all__ = ["Caller", "Keys", "Role"]
