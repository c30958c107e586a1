"""How a case names the file that it was made from."""

from blake3 import blake3


def input_digest(content: bytes) -> str:
    """BLAKE3, since every byte that arrives pays for it, and SHA-256 takes over twice as long."""
    return blake3(content).hexdigest()
