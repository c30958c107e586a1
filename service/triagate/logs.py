"""The log."""

import logging


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    # Ours alone: other libraries' records may quote a file.
    for name in ("triagate", "uvicorn"):
        logging.getLogger(name).addHandler(handler)
