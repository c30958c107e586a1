"""The console's pages in real Chromium."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from loadtests.servers import ADMIN_KEY
from tests.support import need

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
# A viewer's canvas is of one colour until its image is drawn.
DRAWN = """() => [...document.querySelectorAll("main canvas")].some((canvas) => {
  const copy = new OffscreenCanvas(32, 32).getContext("2d");
  if (canvas.width && canvas.height) copy.drawImage(canvas, 0, 0, 32, 32);
  return new Set(new Uint32Array(copy.getImageData(0, 0, 32, 32).data.buffer)).size > 2;
})"""


def has(selector):
    return f"() => document.querySelector({selector!r}) !== null"


@contextmanager
def chromium():
    """Gives a function that loads a page, in a new tab with an empty cache, until it is `ready`."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=_QUIET)

        def load(server, address, ready):
            with browser.new_context() as context:
                page = context.new_page()
                page.goto(f"{server.url}/console#/{address}?key={ADMIN_KEY}")
                while not page.evaluate(ready):
                    assert page.evaluate("performance.now()") < 120_000, page.inner_text("body")
                    page.wait_for_timeout(10)
                page.goto("about:blank")  # which hands back the cases that it claimed

        yield load
        browser.close()
