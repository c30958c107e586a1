"""A server as its administrator sees it."""

from loadtests.servers import Triagate
from tests.auth.callers import key_for


class Site(Triagate):
    def __init__(self, bundles, folder, *options):
        super().__init__(bundles, folder / "state", "--workers", 1, *options)

    def key(self, name, *roles):
        return key_for(self, name, *roles)

    def defer(self, model, content, urgency="routine"):
        options = {"model": model, "urgency": urgency}
        reply = self.http.post("/predict", params=options, content=content).json()
        assert reply.get("decision") == "review", reply
        return reply["case_id"]

    def case(self, case_id):
        return self.http.get(f"/cases/{case_id}").json()

    def verdict_mask(self, case_id):
        return self.http.get(self.case(case_id)["verdict"]["mask"]).content

    def wait_for(self, case_id, state, reader):
        for _ in range(200):
            if self.case(case_id)["state"] == state:
                return
            reader.page.wait_for_timeout(100)
        raise AssertionError(f"The case never became {state}.")

    def empty_queue(self):
        """Waits for the cases that a page is still handing back."""
        for _ in range(20):
            if not self.http.get("/reviews").json()["waiting"]:
                return
            if (claimed := self.http.post("/reviews/claim?wait=1")).status_code == 200:
                case_id, lease = (claimed.json()[key] for key in ("case_id", "lease"))
                verdict = {"lease": lease, "outcome": "cannot_tell"}
                self.http.post(f"/reviews/{case_id}/verdict", json=verdict)
        raise AssertionError("A page never handed its case back.")
