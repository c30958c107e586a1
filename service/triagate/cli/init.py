def init() -> None:
    """Write a commented model.toml for a model."""
