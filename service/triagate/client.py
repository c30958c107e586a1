"""A small client for a running service.

with Client("http://127.0.0.1:8000", key) as client:
    answer = client.predict(Path("scan.dcm"))
"""

import random
import secrets
import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack
from urllib.parse import quote

import httpx
from msgspec import Struct, convert, json, structs

from triagate.cases.records import Decision, ModelId, Outcome, State, Uncertainty, Urgency
from triagate.errors import SetupError, TriagateError, Unavailable

__all__ = ["Answer", "Case", "Claim", "Client", "Input", "TriagateError"]

Input = bytes | Path | Mapping[str, Any]  # a file, or a table row

_RETRIED = (429, 502, 503, 504)
_LONGEST_PAUSE = 30


class Options(TypedDict, total=False):
    model: str
    key: str  # the Idempotency-Key
    urgency: Urgency
    deadline: datetime  # with its zone


class Answer(Struct, frozen=True):
    """With the decision `review`, the prediction is not a result: wait for the verdict."""

    case_id: str
    model: ModelId
    decision: Decision
    reasons: list[str]
    prediction: dict[str, Any] | None
    uncertainty: Uncertainty
    passes: int


class Case(Struct, frozen=True):
    """What is None is not known yet, or is withheld from a reader."""

    case_id: str
    state: State | Literal["pending", "failed"]
    created_at: datetime
    urgency: Urgency | None = None
    due_at: datetime | None = None
    disputed: bool | None = None
    decision: Decision | None = None
    reasons: list[str] | None = None
    prediction: dict[str, Any] | None = None
    verdict: dict[str, Any] | None = None
    error: dict[str, str] | None = None


class Claim(Struct, frozen=True):
    case_id: str
    lease: str
    expires_at: datetime
    model: ModelId
    input: str  # a link, for `Client.fetch`
    urgency: Urgency
    due_at: datetime
    task: str
    classes: list[str] = []
    draft: dict[str, Any] | None = None  # this reader's verdict that came too late
    reads: list[dict[str, Any]] = []  # the two that differ, for an adjudicator
    starting_mask: str | None = None


class Client:
    """Raises TriagateError, with the service's `status` and `code`.

    A lost connection, 429, 503 and a proxy's 502 and 504 are retried for up to `patience` seconds.
    A retry never makes a second case. `ca` is the PEM file of a private certificate authority.
    """

    def __init__(
        self,
        url: str,
        key: str,
        *,
        timeout: float = 600,
        patience: float = 30,
        ca: str | Path | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._patience = patience
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=timeout,
            verify=tls or ssl.create_default_context(cafile=ca),
            trust_env=False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def predict(self, *files: Input, **options: Unpack[Options]) -> Answer:
        """One case: a file, a row, or the files of a series."""
        return json.decode(self._post("/predict", files, options).content, type=Answer)

    def predict_many(
        self, inputs: Sequence[Input], **options: Unpack[Options]
    ) -> list[Answer | TriagateError]:
        """A case for each input, in order."""
        results = self._post("/predict/batch", inputs, options).json()["results"]
        return [
            _error(each["error"]) if "error" in each else convert(each, Answer) for each in results
        ]

    def submit(self, *files: Input, **options: Unpack[Options]) -> str:
        """Like `predict`, but returns the case's id as soon as its input is stored."""
        reply = self._post("/predict", files, options, Prefer="respond-async")
        return str(reply.json()["case_id"])

    def wait(self, case_id: str, timeout: float = 3600) -> Answer:
        """The answer to a submitted case."""
        end, pause = time.monotonic() + timeout, 0.05
        while (reply := self._send("GET", f"/cases/{case_id}")).status_code == 202:
            if time.monotonic() > end:
                raise TimeoutError("The case is still pending.")
            time.sleep(pause := min(2 * pause, 2))
        if error := reply.json().get("error"):
            raise _error(error | {"status": 422})
        return json.decode(reply.content, type=Answer)

    def case(self, case_id: str) -> Case:
        return json.decode(self._send("GET", f"/cases/{case_id}").content, type=Case)

    def cases(self, **filters: str | datetime) -> Iterator[Case]:
        """Newest first. The filters are `model`, `state`, `decision`, `since` and `until`."""
        for case in self._pages("/cases", {name: str(each) for name, each in filters.items()}):
            yield convert(case, Case)

    def cases_of_version(self, model: str, version: str) -> Iterator[dict[str, Any]]:
        """Every case that a version decided, oldest first. For admins."""
        return self._pages(f"/models/{_part(model)}/versions/{_part(version)}/cases", {})

    def fetch(self, link: str) -> bytes:
        """What a link in a claim, prediction or verdict leads to."""
        return self._send("GET", httpx.URL(link).path).content

    def claim(self, model: str | None = None, wait: float = 0) -> Claim | None:
        """Lease the case that is due first, waiting up to `wait` seconds for one."""
        query = {"wait": wait, **({"model": model} if model else {})}
        reply = self._send("POST", "/reviews/claim", params=query)
        return json.decode(reply.content, type=Claim) if reply.content else None

    def renew(self, claim: Claim) -> Claim:
        until = self._review(claim, "renew").json()["expires_at"]
        return structs.replace(claim, expires_at=convert(until, datetime))

    def release(self, claim: Claim) -> None:
        self._review(claim, "release")

    def settle(self, claim: Claim, outcome: Outcome = "answered", **answer: Any) -> Case:
        """`answer` is `label`, `findings`, `value`, or `mask` as a file's bytes; and a `note`."""
        reply = self._review(claim, "verdict", outcome=outcome, **answer)
        return json.decode(reply.content, type=Case)

    def amend(self, claim: Claim, **answer: Any) -> Case:
        """Change a read after seeing the model's answer."""
        path = f"/reviews/{claim.case_id}/amendment"
        return json.decode(self._send("POST", path, content=json.encode(answer)).content, type=Case)

    def create_key(self, name: str, *roles: str, rate_limit: float | None = None) -> str:
        body = {"name": name, "roles": roles, "rate_limit": rate_limit}
        return str(self._send("POST", "/keys", repeatable=False, json=body).json()["key"])

    def rotate_key(self, name: str, grace_seconds: float = 0) -> str:
        path, query = f"/keys/{_part(name)}/rotate", {"grace_seconds": grace_seconds}
        return str(self._send("POST", path, repeatable=False, params=query).json()["key"])

    def revoke_key(self, name: str) -> None:
        self._send("DELETE", f"/keys/{_part(name)}")

    def trail_head(self) -> str:
        """To keep elsewhere, for `triagate audit verify --head`."""
        return str(self._send("GET", "/audit/head").json()["head"])

    def _pages(self, path: str, query: dict[str, str]) -> Iterator[dict[str, Any]]:
        while True:
            page = self._send("GET", path, params=query | {"limit": "200"}).json()
            yield from page["cases"]
            if page["cursor"] is None:
                return
            query = query | {"cursor": page["cursor"]}

    def _review(self, claim: Claim, step: str, **fields: Any) -> httpx.Response:
        body = json.encode({"lease": claim.lease, **fields})
        return self._send("POST", f"/reviews/{claim.case_id}/{step}", content=body)

    def _post(
        self, path: str, inputs: Sequence[Input], options: Options, **headers: str
    ) -> httpx.Response:
        query = {name: str(value) for name, value in options.items() if value is not None}
        if unknown := query.keys() - Options.__annotations__.keys():
            raise TypeError(f"Unknown option {unknown.pop()!r}.")
        return self._send(
            "POST",
            path,
            files=[("file", ("case", _content(each))) for each in inputs],  # names may identify
            headers={"Idempotency-Key": query.pop("key", None) or secrets.token_hex(16), **headers},
            params=query,
        )

    def _send(
        self, method: str, path: str, repeatable: bool = True, **arguments: Any
    ) -> httpx.Response:
        """What is not `repeatable` is sent again only after a 429, which did nothing."""
        until, pause = time.monotonic() + self._patience, 0.1
        while True:
            try:
                reply = self._http.request(method, path, **arguments)
            except httpx.TransportError as fault:
                error, asked = _unanswered(fault), 0
            else:
                if reply.is_success:
                    return reply
                after = reply.headers.get("retry-after", "")
                error, asked = _refusal(reply), int(after) if after.isdecimal() else 0
            pause = min(2 * pause, _LONGEST_PAUSE)
            wait = max(asked, pause) * random.uniform(1, 1.5)  # or all would come back at once
            again = error.status in _RETRIED if repeatable else error.status == 429
            if not again or time.monotonic() + wait > until:
                raise error
            time.sleep(wait)


def _unanswered(fault: httpx.TransportError) -> TriagateError:
    if "CERTIFICATE_VERIFY_FAILED" in str(fault):
        return SetupError(f"The service's certificate is not trusted. Give `ca`. {fault}")
    return Unavailable(f"No answer ({type(fault).__name__}).")


def _refusal(reply: httpx.Response) -> TriagateError:
    if reply.headers.get("content-type") == "application/problem+json":
        return _error(reply.json())
    return TriagateError(reply.reason_phrase, "unexpected_reply", reply.status_code)


def _part(name: str) -> str:
    return quote(name, safe="")


def _content(given: Input) -> bytes:
    if isinstance(given, Mapping):
        return json.encode(dict(given), enc_hook=float)  # numpy's numbers too
    return given if isinstance(given, bytes) else Path(given).read_bytes()


def _error(problem: Mapping[str, Any]) -> TriagateError:
    return TriagateError(problem["detail"], problem["code"], problem["status"])
