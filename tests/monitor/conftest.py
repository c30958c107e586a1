import pytest

from tests.support import write_project
from triagate.library import build


@pytest.fixture(scope="package")
def sampled(tmp_path_factory):
    """The bars model, with a fifth of its accepted cases audited."""
    folder = tmp_path_factory.mktemp("sampled")
    project = write_project(folder, ("audit_rate = 0.0", "audit_rate = 0.2"))
    return build(*project, folder / "bundle")
