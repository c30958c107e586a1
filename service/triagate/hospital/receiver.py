"""Where C-STORE and STOW-RS meet: an instance goes to its models, as an asynchronous case."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from triagate.cases import Submission
from triagate.errors import BadRequest
from triagate.hospital.instances import Instance, priority
from triagate.hospital.series import Assembly
from triagate.hospital.sources import Sources
from triagate.serving.room import Room
from triagate.serving.service import Service
from triagate.store import Agenda, Change
from triagate.store.background import running

if TYPE_CHECKING:
    from pydicom import Dataset

# DICOM's status codes, which STOW-RS shares.
SUCCESS, DISCARDED = 0x0000, 0xB006
OUT_OF_RESOURCES, CANNOT_UNDERSTAND, MISMATCH = 0xA700, 0xC000, 0xA900


class Receipt(NamedTuple):
    status: int
    case_ids: list[str]


class Image(Struct, frozen=True):
    """The form in which an instance last made a case."""

    case_id: str
    digest: str
    syntax: str


def refusal(status: int) -> int:
    """DICOM's word for an HTTP status."""
    return OUT_OF_RESOURCES if status in (413, 429) or status >= 500 else CANNOT_UNDERSTAND


class Receiver:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.room = Room(service.settings.max_upload_mib)
        self.sources = Sources(service)
        self.assembly = Assembly(service, self.sources)
        self._images = Agenda(service.ledger.store, "images", Image)

    async def receive(
        self, caller: str, instance: Instance, model: str | None = None, title: str | None = None
    ) -> Receipt:
        """Returns once the instance is on disk, since its sender may then delete its own copy.

        `model` overrides the routes, which know the sender by its AE `title` or its key's name.
        """
        service, routes = self._service, self._service.site.dicom.routes
        routed = instance.models(routes, title or caller)
        if not instance.is_image or (instance.is_raw and not routed):
            service.metrics.instances.labels("skipped").inc()
            return Receipt(SUCCESS, [])
        models = routed if routes and model is None else [service.intake.choose(model).name]
        case_ids = [await self._hand_to(name, caller, instance) for name in models]
        service.metrics.instances.labels("stored" if models else "unrouted").inc()
        return Receipt(SUCCESS if models else DISCARDED, case_ids)

    async def cut_off(self, caller: str, header: Dataset) -> None:
        """A transfer broke off after this instance, so its series may lack the rest."""
        for model in self._service.bundles:
            await self.assembly.cut_off(caller, model, header)

    async def _hand_to(self, model: str, caller: str, instance: Instance) -> str:
        kind = self._service.intake.choose(model).manifest.spec.input.kind
        if kind == "table":
            raise BadRequest("This model takes table rows, and not DICOM.")
        if kind == "volume" and not instance.has_frames:
            return await self.assembly.add(caller, model, instance)
        while (case_id := await self._submit(model, caller, instance)) is None:
            pass
        return case_id

    async def _submit(self, model: str, caller: str, instance: Instance) -> str | None:
        """None if a record had moved on."""
        ledger, backlog, header = self._service.ledger, self._service.backlog, instance.header
        # Every sender's results meet in the one PACS, so there an image has one case for them all.
        sender = "" if self._service.site.dicom.pacs else caller
        uids = f"{header.StudyInstanceUID}\n{header.SeriesInstanceUID}\n{header.SOPInstanceUID}"
        image_id = ledger.case_id(sender, f"image\n{model}\n{uids}")
        item = await self._images.find(image_id)
        if seen := item.value if item else None:
            copy = seen.digest == instance.digest or seen.syntax != instance.syntax
            if copy and not await backlog.has_failed(seen.case_id):
                return seen.case_id

        # By content, so a corrected image is a new case, and its first form cannot return as one.
        case_id = ledger.case_id(caller, f"instance\n{model}\n{instance.digest}")
        submission = Submission(
            case_id, caller, model, time.time(), instance.digest, priority=priority([header])
        )
        if (version := await backlog.vacancy(submission)) is None:
            return case_id
        noted, replaces = Change([]), None
        if version == 0:  # and not another try of a case that failed
            image = Image(case_id, instance.digest, instance.syntax)
            noted = self._images.plan(image_id, item.version if item else 0, image, None)
            replaces = seen.case_id if seen else None

        async def hold(source: Change) -> bool:
            return await backlog.hold(submission, version, instance.content, noted + source)

        held = await self.sources.keep(case_id, model, [header], replaces, hold)
        return case_id if held else None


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
