"""Events that are no step of a case: who saw or changed something."""

import getpass
import os
import time

from msgspec import json

from triagate.cases.records import FORMAT


def entry(actor: str, action: str, **facts: object) -> str:
    """An event of the type `action`. Facts are names, ids and numbers, and never free text."""
    if isinstance(model := facts.get("model"), str):
        facts["model"] = {"name": model}  # the shape that every follower expects
    event = {"format": FORMAT, "type": action, "at": time.time(), "actor": actor}
    return json.encode(event | facts).decode()


def local_user() -> str:
    """The actor of a command that opens the store itself. No key's name has a colon."""
    try:
        return f"cli:{getpass.getuser()}"
    except KeyError, OSError:  # a container's user may have no name
        return f"cli:{os.getuid()}"
