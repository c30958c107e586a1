"""Where C-STORE and STOW-RS meet: an instance goes to its models, as an asynchronous case."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import NamedTuple

from triagate.cases import Submission
from triagate.errors import BadRequest
from triagate.hospital.instances import Instance, priority
from triagate.hospital.series import Assembly
from triagate.hospital.sources import Sources
from triagate.serving.service import Service
from triagate.store.background import running

# DICOM's status codes, which STOW-RS shares.
SUCCESS, DISCARDED = 0x0000, 0xB006
OUT_OF_RESOURCES, CANNOT_UNDERSTAND, MISMATCH = 0xA700, 0xC000, 0xA900


class Receipt(NamedTuple):
    status: int
    case_ids: list[str]


def refusal(status: int) -> int:
    """DICOM's word for an HTTP status."""
    return OUT_OF_RESOURCES if status in (413, 429) or status >= 500 else CANNOT_UNDERSTAND


class Receiver:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.sources = Sources(service)
        self.assembly = Assembly(service, self.sources)

    async def receive(
        self, caller: str, instance: Instance, model: str | None = None, title: str | None = None
    ) -> Receipt:
        """Returns once the instance is on disk, since its sender may then delete its own copy.

        `model` overrides the routes, which know the sender by its AE `title` or its key's name.
        """
        service, routes = self._service, self._service.site.dicom.routes
        if not instance.is_image:
            service.metrics.instances.labels("skipped").inc()
            return Receipt(SUCCESS, [])
        if routes and model is None:
            models = instance.models(routes, title or caller)
        else:
            models = [service.intake.choose(model).name]
        case_ids = [await self._hand_to(name, caller, instance) for name in models]
        service.metrics.instances.labels("stored" if models else "unrouted").inc()
        return Receipt(SUCCESS if models else DISCARDED, case_ids)

    async def _hand_to(self, model: str, caller: str, instance: Instance) -> str:
        backlog = self._service.backlog
        kind = self._service.bundles[model].manifest.spec.input.kind
        if kind == "table":
            raise BadRequest("This model takes table rows, and not DICOM.")
        if kind == "volume" and not instance.has_frames:
            return await self.assembly.add(caller, model, instance)
        # By content, so a sender's retry is the same case and a corrected image is a new one.
        case_id = self._service.ledger.case_id(caller, f"instance\n{model}\n{instance.digest}")
        headers = [instance.header]
        submission = Submission(
            case_id, caller, model, time.time(), instance.digest, priority=priority(headers)
        )
        while (version := await backlog.vacancy(submission)) is not None:
            hold = partial(backlog.hold, submission, version, instance.content)
            if await self.sources.keep(case_id, model, headers, None, hold):
                break
        return case_id


@asynccontextmanager
async def open_receiver(service: Service) -> AsyncIterator[Receiver]:
    """With the PACS link and the DICOM listener, where the site file has them."""
    receiver, settings = Receiver(service), service.site.dicom
    async with AsyncExitStack() as stack:
        if settings.pacs:
            from triagate.hospital.pacs import PacsLink

            link = PacsLink(
                settings.ae_title,
                settings.pacs,
                service.ledger,
                receiver.sources,
                service.settings.lease_seconds,
            )
            await stack.enter_async_context(running(link.forget_when_final()))
            await stack.enter_async_context(service.delivering(link))
        await stack.enter_async_context(running(receiver.assembly.run()))
        if settings.port:
            from triagate.hospital.listener import Listener

            listener = Listener(service, receiver)
            stack.push_async_callback(asyncio.to_thread, listener.close)
        yield receiver
