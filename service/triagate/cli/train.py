def train() -> None:
    """Train a small reference model."""
