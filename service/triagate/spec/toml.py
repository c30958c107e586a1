"""Reading a settings file."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from triagate.errors import SetupError
from triagate.spec.base import Section, describe_errors


def read_toml[S: Section](path: Path, schema: type[S]) -> S:
    try:
        return schema.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise SetupError(f"{path}: {describe_errors(error.errors())}") from None
