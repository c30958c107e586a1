"""A small client for a running service.

with Client("http://127.0.0.1:8000", key) as client:
    answer = client.predict(Path("scan.dcm"))
"""

import secrets
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from ssl import SSLContext
from typing import Any, Literal, Self, TypedDict, Unpack

import httpx
from msgspec import Struct, convert, json, structs

from triagate.cases.records import Decision, ModelId, Outcome, State, Uncertainty, Urgency
from triagate.errors import TriagateError, Unavailable

__all__ = ["Answer", "Case", "Claim", "Client", "Input", "TriagateError"]

Input = bytes | Path | Mapping[str, Any]  # a file, or a table row

_TRIES = 4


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

    A lost connection, 429 and 503 are retried. A retry never makes a second case.
    """

    def __init__(
        self, url: str, key: str, *, timeout: float = 600, tls: SSLContext | None = None
    ) -> None:
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=timeout,
            verify=tls or True,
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

    def _send(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        for attempt in range(_TRIES):
            time.sleep(2**attempt // 2)
            try:
                reply = self._http.request(method, path, **arguments)
            except httpx.TransportError as fault:
                error: TriagateError = Unavailable(f"No answer ({type(fault).__name__}).")
                continue
            if reply.is_success:
                return reply
            if reply.headers.get("content-type") == "application/problem+json":
                error = _error(reply.json())
            else:
                error = TriagateError(reply.reason_phrase, "unexpected_reply", reply.status_code)
            if error.status not in (429, 503):
                break
        raise error


def _content(given: Input) -> bytes:
    if isinstance(given, Mapping):
        return json.encode(dict(given), enc_hook=float)  # numpy's numbers too
    return given if isinstance(given, bytes) else Path(given).read_bytes()


def _error(problem: Mapping[str, Any]) -> TriagateError:
    return TriagateError(problem["detail"], problem["code"], problem["status"])
