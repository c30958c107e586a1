"""The manual's pages, their blocks of code, and which blocks no test here runs."""

import re
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt

from tests.support import ROOT

PAGES = sorted(
    path
    for pattern in ("*.md", "docs/*.md", "deploy/*.md", "models/*/*.md")
    for path in ROOT.glob(pattern)
)

# A command that matches is passed over. If it is one of Triagate's, its options are still checked.
NOT_RUN = {
    r"^make (demo|test|bench)\b": "installs packages; tests/cli/test_demo.py runs the demo",
    r"^pip install ": "downloads packages",
    r"^triagate init (timm|google)/": "downloads a model",
    r"^triagate init .* --arch (torchvision|timm):": "a full-size network is slow to export",
    r"^triagate train .*(--set|retrained)": "exports are slow; tests/training trains each task",
    r"^triagate restore .* s3://": "S3 takes 15 s to start; tests/store restores into one",
    r"^docker |^cd deploy/compose$|^\(umask 077|done > \.env\)$": "needs a container engine",
    r"^(kubectl|helm) ": "needs a cluster",
    r"^locust |^export TRIAGATE_LOAD_": "loads a deployment for ten minutes",
    r"python -m loadtests\.": "a measurement: needs minutes of a quiet machine, data sets or a GPU",
    r"^pytest ": "is part of this suite",
}
# Each of these fails if its page gains a block in one of the languages.
RUN_ELSEWHERE = {
    ("integration.md", "sh"): "tests/hospital/test_manual.py",
    ("integration.md", "python"): "tests/hospital/test_manual.py",
    ("integration.md", "toml"): "tests/hospital/test_manual.py",
    ("review.md", "python"): "tests/review/test_queue.py",
}
NOT_CODE = {"text", "json"}


@dataclass(frozen=True)
class Block:
    page: str
    language: str
    text: str

    @property
    def commands(self):
        lines = self.text.replace("\\\n", "").splitlines()
        if self.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        return [bare for line in lines if (bare := re.sub(r"(^|\s+)# .*", "", line).strip())]


def is_run(command):
    return not any(re.search(pattern, command) for pattern in NOT_RUN)


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


BLOCKS = [
    Block(str(page.relative_to(ROOT)).removeprefix("docs/"), token.info, token.content)
    for page in PAGES
    for token in tokens(page)
    if token.type in ("fence", "code_block")
]


def block(page, words):
    """The one block of the page that has these words."""
    found = [each for each in BLOCKS if each.page == page and words in each.text]
    assert len(found) == 1, f"{len(found)} blocks of {page} have {words!r}"
    return found[0]


def section(page, heading):
    text = (ROOT / "docs" / page).read_text()
    return re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##+ |\Z)", text, re.M | re.S)[1]
