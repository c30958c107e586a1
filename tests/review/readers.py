import httpx

from tests.auth.callers import bearer, key_for
from tests.support import encode


class Reader:
    def __init__(self, server, name):
        self.key = key_for(server, name, "review")
        headers = bearer(self.key)
        self.http = httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False)

    def claim(self, **params):
        reply = self.http.post("/reviews/claim", params=params)
        return reply.json() if reply.status_code == 200 else None

    def act(self, action, claim, **body):
        path = f"/reviews/{claim['case_id']}/{action}"
        lease = {} if action == "amendment" else {"lease": claim["lease"]}
        return self.http.post(path, json=lease | body)

    def read(self, **body):
        return self.act("verdict", self.claim(), **body).json()


def send(server, image, **params):
    return server.http.post("/predict", content=encode(image), params=params).json()["case_id"]
