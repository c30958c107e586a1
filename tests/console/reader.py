"""A person at a real browser, and everything that must not happen while they work."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

expect.set_options(timeout=15_000)

_COLOUR_AT = """async ([across, down]) => {
    await new Promise(requestAnimationFrame);
    const canvas = document.querySelector("canvas");
    const [x, y] = [across * canvas.width, down * canvas.height];
    return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3)];
}"""


class Reader:
    def __init__(self, browser, url):
        self.url, self.errors, self.requests = url, [], []
        self.page = page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        # Listening from the start, since a key can be pressed before a new listener is in place.
        page.on("filechooser", lambda _: None)
        page.on("request", lambda request: self.requests.append(request.url))

    def sign_in(self, key, address=""):
        self.page.goto(f"{self.url}/console{address}")
        expect(self.page.get_by_label("Personal key")).to_be_focused()
        self.page.keyboard.type(key)
        self.press("Enter")
        return self

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def choose_file(self, key, name, content):
        with self.page.expect_file_chooser() as dialog:
            self.press(key)
        dialog.value.set_files({"name": name, "mimeType": "", "buffer": content})

    def sees(self, text):
        expect(self.page.locator("body")).to_contain_text(text)

    def never_saw(self, text):
        assert text not in self.page.content()

    def colour_at(self, across=0.5, down=0.5):
        return self.page.evaluate(_COLOUR_AT, [across, down])

    def check_accessibility(self):
        violations = Axe().run(self.page).response["violations"]
        serious = [each for each in violations if each["impact"] in ("serious", "critical")]
        assert not [(each["id"], [node["html"] for node in each["nodes"]]) for each in serious]

    def was_refused(self, status):
        """Chromium logs each refused request, which a test of bad input has to own up to."""
        assert f"status of {status}" in self.errors.pop()

    def leave(self):
        self.page.goto("about:blank")
        self.page.context.close()
        assert self.errors == []
        assert [url for url in self.requests if not url.startswith(self.url + "/")] == []
