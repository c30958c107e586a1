"""A caller, and readers who know the labels, for a running service."""

from tests.peers import eventually
from tests.review.readers import Reader
from tests.support import CLASSES, encode


class Hospital:
    def __init__(self, server):
        self.server, self.truth = server, {}
        self.readers = [Reader(server, name) for name in ("ada", "bo", "cy")]

    def send(self, images, labels, server=None):
        files = [("file", ("case", encode(image))) for image in images]
        results = (server or self.server).http.post("/predict/batch", files=files).json()["results"]
        self.truth |= {each["case_id"]: CLASSES[n] for each, n in zip(results, labels, strict=True)}
        return results

    def read(self):
        for reader in self.readers:
            while claim := reader.claim():
                assert reader.act("verdict", claim, label=self.truth[claim["case_id"]]).is_success

    def report(self, server=None):
        """Once the monitor has taken in every case and read so far."""

        def current():
            (report,) = (server or self.server).http.get("/monitoring").json()["models"]
            waiting = report["labels"]["waiting"] + report["labels"]["disputed"]
            return (report["cases"], waiting) == (
                len(self.truth),
                report["queue"]["depth"],
            ) and report

        return eventually(current)
