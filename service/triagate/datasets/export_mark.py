"""The mark that `triagate export` leaves on its folder."""

from pathlib import Path

from triagate.errors import SetupError

MARK = "triagate-export.json"


def refuse_export(data: Path) -> None:
    if any((folder / MARK).exists() for folder in (data, data.resolve().parent)):
        raise SetupError(
            f"{data} is an export of reviewed cases. Those are mostly what the model found "
            "hard, and not a sample of your patients, so a certificate from them would be false. "
            "Train on them, and build on consecutive or random cases."
        )
