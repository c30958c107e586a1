import pytest

from tests.support import write_project
from triagate.library import build


@pytest.fixture(scope="package")
def audited(tmp_path_factory):
    """A bundle of which every accepted case is audited."""
    folder = tmp_path_factory.mktemp("audited")
    project = write_project(
        folder, ("audit_rate = 0.0", "audit_rate = 1.0"), ('"bars"', '"audited"')
    )
    return build(*project, folder / "bundle")
