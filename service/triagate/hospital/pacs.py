"""Sending a case's reports and segmentations to the PACS, by C-STORE."""

import asyncio
import logging
import time

from msgspec.structs import replace
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE
from pynetdicom.status import code_to_category

from triagate.cases import Case, ModelId
from triagate.delivery.outbox import Delivery, Undelivered
from triagate.delivery.standing import Standing, standings
from triagate.hospital.documents import Edition
from triagate.hospital.report import report
from triagate.hospital.segmentation import segmentation
from triagate.hospital.sources import Kept, Sources
from triagate.review import Ledger
from triagate.serving.site import Pacs
from triagate.store import Item

log = logging.getLogger(__name__)

_CONNECT_SECONDS, _REPLY_SECONDS = 10, 60
_COMMIT_SECONDS = 5  # for an amendment that came just in time to be stored
_OUT_OF_RESOURCES = 0xA7  # the high byte of the statuses that pass


class Refused(Undelivered):
    """The PACS will say the same next time."""


class PacsLink:
    name = "pacs"

    def __init__(
        self, title: str, pacs: Pacs, ledger: Ledger, sources: Sources, amend_seconds: float
    ) -> None:
        self._title, self._pacs, self._ledger, self._sources = title, pacs, ledger, sources
        self._tls = (pacs.tls.context(server=False), pacs.host) if pacs.tls else None
        self._amend_seconds = amend_seconds + _COMMIT_SECONDS

    async def forget_when_final(self) -> None:
        await self._sources.kept.work(lambda item: self._bring_up_to_date(item.id), 1)

    async def send(self, delivery: Delivery) -> None:
        await self._bring_up_to_date(delivery.case_id)

    async def _bring_up_to_date(self, case_id: str) -> None:
        # With none, it did not come as DICOM, or the PACS has it all.
        while item := await self._sources.kept.find(case_id):
            if item.value.replaces and item.value.replaces_edition is None and not item.value.spent:
                await self._take_over(item, item.value.replaces)
            elif await self._send_news(item):
                return

    async def _take_over(self, item: Item[Kept], earlier_id: str) -> None:
        """Settle which report of the earlier case is its last: a later one would undo ours."""
        ledger, sources = self._ledger, self._sources
        await self._bring_up_to_date(earlier_id)
        if earlier := await sources.kept.find(earlier_id):
            if not (last := earlier.value.sent):
                raise Undelivered("An earlier case of the same images has yet to be reported.")
        else:
            case = await ledger.find(earlier_id)
            last = len(await standings(ledger, case)) if case else 0
        kept = replace(item.value, replaces_edition=last)
        change = sources.kept.plan(item.id, item.version, kept, item.due)
        if earlier:
            change += sources.retiring(earlier, time.time())
        await ledger.store.commit(change)

    async def _send_news(self, item: Item[Kept]) -> bool:
        """False if another delivery moved the item on meanwhile."""
        kept, ledger, began = item.value, self._ledger, time.time()
        if kept.spent:
            return await self._sources.forget(item)
        if case := await ledger.find(item.id):
            history = await standings(ledger, case)
            documents = []
            for number, standing in enumerate(history[kept.sent :], kept.sent + 1):
                documents += await self._documents(case, kept, standing, number)
            # Reports first, so that a PACS that takes no segmentations still has every result.
            for document in sorted(documents, key=lambda each: each.Modality != "SR"):
                try:
                    await asyncio.to_thread(self._store, document)
                except Refused as error:
                    if document.Modality == "SR":
                        raise
                    log.warning("Case %s gets no DICOM segmentation. %s", case.id, error)
            # The identifiers are needed for as long as the verdict may still be amended.
            final_at = case.verdict.at + self._amend_seconds if case.verdict else None
            if case.needs_reader or (final_at and began < final_at):
                kept = replace(kept, sent=len(history))
                plan = self._sources.kept.plan(item.id, item.version, kept, final_at)
                return await ledger.store.commit(plan)
            return await self._sources.forget(item)
        if (failed := await ledger.submissions.find(item.id)) and failed.value.failure:
            # Its sender was told "stored", and nobody else is watching for the result.
            failure, model = failed.value.failure, ModelId(failed.value.model, "")
            standing = Standing("failed", failure.at, [("Reason", failure.code.replace("_", " "))])
            source, edition = await self._sources.read(kept), Edition(item.id, 0)
            arguments = source, model, standing, edition, _superseded(kept)
            await asyncio.to_thread(self._store, await asyncio.to_thread(report, *arguments))
            return await self._sources.forget(item)
        return True

    async def _documents(
        self, case: Case, kept: Kept, standing: Standing, number: int
    ) -> list[Dataset]:
        source, model = await self._sources.read(kept), case.result.model
        edition = Edition(case.id, number)
        replaces = Edition(case.id, number - 1) if number > 1 else _superseded(kept)
        masks = []
        if standing.mask:
            classes = (await self._ledger.spec(model)).classes
            mask = await self._ledger.file(case, standing.mask)
            try:
                arguments = source, model, standing, edition, classes, mask
                masks.append(await asyncio.to_thread(segmentation, *arguments))
            except Exception as error:  # of many types; no retry would mend the images' geometry
                log.warning(
                    "Case %s gets no DICOM segmentation (%s).", case.id, type(error).__name__
                )
                note = ("DICOM segmentation", "Could not be made for these images")
                standing = standing._replace(statements=[*standing.statements, note])
        return [await asyncio.to_thread(report, source, model, standing, edition, replaces), *masks]

    def _store(self, document: Dataset) -> None:
        entity, pacs = AE(self._title), self._pacs
        entity.connection_timeout = entity.acse_timeout = _CONNECT_SECONDS
        entity.dimse_timeout = _REPLY_SECONDS
        syntaxes = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
        entity.add_requested_context(document.SOPClassUID, syntaxes)
        try:
            association = entity.associate(
                pacs.host, pacs.port, ae_title=pacs.ae_title, tls_args=self._tls
            )
        except OSError:
            raise Undelivered("The PACS's host name does not resolve.") from None
        if association.rejected_contexts:
            raise Refused(f"The PACS does not take {document.SOPClassUID.name}.")
        if not association.is_established:
            why = "rejects our AE title" if association.is_rejected else "is unreachable"
            raise Undelivered(f"The PACS {why}.")
        try:
            status = association.send_c_store(document).get("Status")
        except RuntimeError:  # it hung up first
            status = None
        finally:
            association.release()
        if status is None:
            raise Undelivered("The PACS did not answer.")
        if code_to_category(status) not in ("Success", "Warning"):
            kind = Undelivered if status >> 8 == _OUT_OF_RESOURCES else Refused
            raise kind(f"The PACS answered with status {status:04X}.")


def _superseded(kept: Kept) -> Edition | None:
    return Edition(kept.replaces, kept.replaces_edition or 0) if kept.replaces else None
