import asyncio
import time

from tests.store.waiting import until
from tests.support import clear_case, encode
from triagate.cases import Submission
from triagate.serving import backlog
from triagate.serving.service import open_service
from triagate.serving.settings import Settings
from triagate.store import Change, agenda


def test_a_retired_models_pending_cases_hold_up_no_others(bundle, tmp_path, monkeypatch):
    """With no hold, a few stand for more than can be tried before the first is free again."""
    for module in (agenda, backlog):
        monkeypatch.setattr(module, "HOLD_SECONDS", 1e-4)

    async def run():
        async with open_service(Settings([bundle.path], state=tmp_path, workers=1)) as service:
            for number in range(10):
                stranded = Submission(str(number), "ris", "retired", time.time())
                await service.backlog.hold(stranded, 0, b"input", Change([]))
            case_id = await service.backlog.submit("ris", bundle, encode(clear_case()), None)
            await until(lambda: service.ledger.find(case_id))

    asyncio.run(run())
