"""Sending results out. What is owed is read from the event log, and tried until it is taken."""
