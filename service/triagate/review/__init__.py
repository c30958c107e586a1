"""Stored cases, and the queue in which they wait for a person."""

from triagate.review.ledger import Ledger
from triagate.review.queue import Queue

__all__ = ["Ledger", "Queue"]
