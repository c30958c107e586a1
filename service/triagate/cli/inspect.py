def inspect() -> None:
    """Show what a file decodes to."""
