"""What a real PACS and store do too rarely to wait for, with the service in this process."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest
from pydicom.uid import ComprehensiveSRStorage

from tests.hospital import studies
from tests.hospital.studies import SHAPE, boxes, new_uid, says
from tests.peers import files_holding, taking_pacs
from tests.store.waiting import until
from triagate.delivery.outbox import Delivery, Outbox
from triagate.errors import Unavailable
from triagate.hospital.instances import read_instance
from triagate.hospital.receiver import open_receiver
from triagate.serving.service import open_service
from triagate.serving.settings import Settings
from triagate.store.health import unavailable


@pytest.fixture
def reports(tmp_path):
    """Those that a PACS has been sent which takes no segmentations."""
    with taking_pacs(only=ComprehensiveSRStorage) as (port, taken):
        pacs = f'pacs = {{ ae_title = "PACS", host = "127.0.0.1", port = {port} }}'
        site = f"[dicom]\nquiet_seconds = 3\nlate_seconds = 600\n{pacs}"
        (tmp_path / "site.toml").write_text(site)
        yield taken


@asynccontextmanager
async def hospital(bundle, folder):
    settings = Settings([bundle.path], folder / "state", site=folder / "site.toml", workers=1)
    async with open_service(settings) as service, open_receiver(service) as receiver:
        yield service, receiver


def test_a_restart_a_refused_slice_or_mask_a_lost_commit_and_a_broken_delivery(reports, tmp_path):
    (folder := tmp_path / "model").mkdir()
    bundle = studies.build_segmenter(folder, "deep", SHAPE)
    *first, last = map(read_instance, studies.series(boxes(SHAPE, 1)[0], new_uid()))

    async def scenario():
        async with hospital(bundle, tmp_path) as (service, before):
            for instance in first:
                await before.receive("scanner", instance)
        await asyncio.sleep(3)  # the quiet time, which must not count while the service is down
        async with hospital(bundle, tmp_path) as (service, receiver):
            store, sources = service.ledger.store, receiver.sources
            await asyncio.sleep(0.3)

            async def full(*_):
                raise unavailable()

            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(service.ledger.blobs, "put", full)
                with pytest.raises(Unavailable):
                    await receiver.receive("scanner", last)
            await until(lambda: reports)
            assert says(reports[0])["Reason"] == "incomplete series"

            forget, raced = sources.forget, []

            async def forget_after_another_delivery(item):
                if not raced and item.value.replaces:
                    raced.append(sources.kept.plan(item.id, item.version, item.value, None))
                    assert await store.commit(raced[0])
                return await forget(item)

            sources.forget = forget_after_another_delivery
            await receiver.receive("scanner", last)
            # Only a source has the patient's name in UTF-8.
            name = "Jürgen".encode()
            await until(lambda: raced and not files_holding(tmp_path / "state", name))
            assert says(reports[-1])["Status"] == "Automatic result"

            class Broken:
                name = "broken"

                async def send(self, _):
                    raise TypeError

            outbox, old = Outbox(store, Broken()), Delivery("a", "case.opened", "c", 0)
            await store.commit(outbox.agenda.plan("a", 0, old, 0))
            await outbox._deliver(await outbox.agenda.find("a"))
            assert (await outbox.agenda.find("a")).due > time.time() + 200

    asyncio.run(scenario())
