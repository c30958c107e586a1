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
from triagate.hospital.report import Edition, report
from triagate.hospital.segmentation import segmentation
from triagate.hospital.sources import Kept, Sources
from triagate.review import Ledger
from triagate.serving.site import Pacs

log = logging.getLogger(__name__)

_CONNECT_SECONDS, _REPLY_SECONDS = 10, 60
_COMMIT_SECONDS = 5  # for an amendment that came just in time to be stored


class PacsLink:
    name = "pacs"

    def __init__(
        self, title: str, pacs: Pacs, ledger: Ledger, sources: Sources, amend_seconds: float
    ) -> None:
        self._title, self._pacs, self._ledger, self._sources = title, pacs, ledger, sources
        self._amend_seconds = amend_seconds + _COMMIT_SECONDS

    async def forget_when_final(self) -> None:
        await self._sources.kept.work(lambda item: self._bring_up_to_date(item.id), 1)

    async def send(self, delivery: Delivery) -> None:
        await self._bring_up_to_date(delivery.case_id)

    async def _bring_up_to_date(self, case_id: str) -> None:
        if (item := await self._sources.kept.find(case_id)) is None:
            return  # it did not come as DICOM, or the PACS has it all
        kept, ledger, began = item.value, self._ledger, time.time()
        if kept.spent:
            await self._sources.forget(item)
        elif case := await ledger.find(item.id):
            history = await standings(ledger, case)
            documents = []
            for number, standing in enumerate(history[kept.sent :], kept.sent + 1):
                documents += await self._documents(case, kept, standing, number)
            # Reports first, so that a PACS that takes no segmentations still has every result.
            for document in sorted(documents, key=lambda each: each.Modality != "SR"):
                await asyncio.to_thread(self._store, document)
            # The identifiers are needed for as long as the verdict may still be amended.
            final_at = case.verdict.at + self._amend_seconds if case.verdict else None
            if case.needs_reader or (final_at and began < final_at):
                kept = replace(kept, sent=len(history))
                plan = self._sources.kept.plan(item.id, item.version, kept, final_at)
                await ledger.store.commit(plan)
            else:
                await self._sources.forget(item)
        elif (failed := await ledger.submissions.find(item.id)) and failed.value.failure:
            # Its sender was told "stored", and nobody else is watching for the result.
            failure, model = failed.value.failure, ModelId(failed.value.model, "")
            standing = Standing("failed", failure.at, [("Reason", failure.code.replace("_", " "))])
            source, edition = await self._sources.read(kept), Edition(item.id, 0)
            document = await asyncio.to_thread(report, source, model, standing, edition, None)
            await asyncio.to_thread(self._store, document)
            await self._sources.forget(item)

    async def _documents(
        self, case: Case, kept: Kept, standing: Standing, number: int
    ) -> list[Dataset]:
        source, model = await self._sources.read(kept), case.result.model
        edition = Edition(case.id, number)
        replaces = Edition(case.id, number - 1) if number > 1 else None
        if not replaces and kept.replaces and await self._ledger.find(kept.replaces):
            replaces = Edition(kept.replaces, 1)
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
            association = entity.associate(pacs.host, pacs.port, ae_title=pacs.ae_title)
        except OSError:
            raise Undelivered("The PACS's host name does not resolve.") from None
        if association.rejected_contexts:
            raise Undelivered(f"The PACS does not take {document.SOPClassUID.name}.")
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
            raise Undelivered(f"The PACS answered with status {status:04X}.")
