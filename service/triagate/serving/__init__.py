"""Batching cases onto worker processes, and storing what comes back."""
