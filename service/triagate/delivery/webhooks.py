"""Signed webhooks, as standardwebhooks.com specifies them."""

import asyncio
import time
from typing import Any

import httpx
import standardwebhooks
from msgspec import json

from triagate.cases import moment
from triagate.delivery.outbox import Delivery, Undelivered
from triagate.delivery.standing import standings
from triagate.delivery.targets import WebhookTarget
from triagate.review import Ledger

_SECONDS = 15


class Webhook:
    def __init__(self, target: WebhookTarget, ledger: Ledger) -> None:
        self.name = f"webhook/{target.name}"
        self._target, self._ledger = target, ledger
        self._signer = standardwebhooks.Webhook(target.secret.get_secret_value())
        # A proxy variable or a redirect would lead to a host that nobody configured.
        self._http = httpx.AsyncClient(
            verify=target.tls(), trust_env=False, follow_redirects=False, timeout=_SECONDS
        )

    async def send(self, delivery: Delivery) -> None:
        if (news := await self._news(delivery)) is None:
            return
        kind, data = news
        callers = self._target.callers
        if kind not in self._target.events or (callers and data["caller"] not in callers):
            return
        body = json.encode({"type": kind, "timestamp": moment(delivery.at), "data": data})
        now = int(time.time())
        headers = {
            "content-type": "application/json",
            "webhook-id": delivery.id,
            "webhook-timestamp": str(now),
            "webhook-signature": self._signer.sign(delivery.id, moment(now), body.decode()),
        }
        request = self._http.stream("POST", str(self._target.url), content=body, headers=headers)
        try:
            async with asyncio.timeout(_SECONDS), request as reply:  # its body is never read
                if not reply.is_success:
                    raise Undelivered(f"The receiver answered {reply.status_code}.")
        except (httpx.HTTPError, TimeoutError) as error:
            raise Undelivered(f"The receiver is unreachable ({type(error).__name__}).") from None

    async def close(self) -> None:
        await self._http.aclose()

    async def _news(self, delivery: Delivery) -> tuple[str, dict[str, Any]] | None:
        if delivery.type == "case.failed":
            item = await self._ledger.submissions.find(delivery.case_id)
            if item is None or item.value.failure is None:
                return None  # it has been sent again since, and has its own news
            return "case.failed", item.value.answer() | {"caller": item.value.caller}
        if (case := await self._ledger.find(delivery.case_id)) is None:
            return None  # removed while this webhook was out of the site file
        data = case.answer() | {"caller": case.caller}
        if delivery.type == "case.opened":
            return "case.decided", data
        if delivery.type == "case.disputed":
            return "case.disputed", data
        corrected = (await standings(self._ledger, case))[-1].status == "corrected"
        kind = "case.corrected" if corrected else "case.reviewed"
        return kind, data | {"verdict": case.verdict_view()}
