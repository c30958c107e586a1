"""Slips in the files that people type get a message that names the fix."""

import re

import pytest

from triagate.errors import SetupError
from triagate.serving.site import read_site


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('[dicom.callers]\nae_title = "CT"', "head each entry with [[dicom.callers]]"),
        ('[[dicom.callers]]\nae_title = "CT"\naddress = "10.2.0.5/16"', "by its first address"),
        ('[[webhooks]]\nname = "Our RIS"', "(no spaces)"),
        ('[[webhooks]]\nname = "ris"\nurl = "ris.local/hook"', "begins with https://"),
        ('[[webhooks]]\nname = "ris"\nevents = "case.failed"', "in square brackets"),
    ],
)
def test_a_slip_in_the_site_file(tmp_path, text, advice):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(SetupError, match=re.escape(advice)):
        read_site(tmp_path / "site.toml")
