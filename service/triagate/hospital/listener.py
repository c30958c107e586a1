"""C-STORE and C-ECHO, for the callers that the site file lists. It runs on pynetdicom's threads."""

import asyncio
import logging
import time
from functools import partial
from ipaddress import ip_address
from weakref import WeakKeyDictionary, WeakSet

from pydicom import Dataset
from pydicom.uid import AllTransferSyntaxes, ExplicitVRLittleEndian, UncompressedTransferSyntaxes
from pynetdicom import AE, AllStoragePresentationContexts, _config, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from triagate.errors import SetupError, TriagateError
from triagate.hospital.instances import read_instance
from triagate.hospital.receiver import DISCARDED, OUT_OF_RESOURCES, SUCCESS, Receiver, refusal
from triagate.serving.service import Service
from triagate.serving.site import DicomCaller
from triagate.store.background import log_unexpected

log = logging.getLogger(__name__)

_config.LOG_HANDLER_LEVEL = "none"  # its records quote identifiers

_ASSOCIATIONS = 16
_IDLE_SECONDS = 2  # an association that is silent this long does not hold up a stop
_PDU_BYTES = 2**20
_PERMANENT, _BY_USER, _UNKNOWN_CALLER = 1, 1, 3
_TRANSIENT, _BY_PROVIDER, _CONGESTION = 2, 3, 1
_LOSSY = {"1.2.840.10008.1.2.4." + end for end in ("50", "51", "81", "91", "203")}
_NOT_STILLS = ("MPEG", "HEVC", "JPIP", "SMPTE", "Multi-component")
# Of those that a sender offers, the first here is taken: it must not compress lossily for our sake.
_SYNTAXES = sorted(
    (each for each in AllTransferSyntaxes if not any(word in each.name for word in _NOT_STILLS)),
    key=lambda each: (
        each != ExplicitVRLittleEndian,
        each not in UncompressedTransferSyntaxes,
        each in _LOSSY,
    ),
)


class Listener:
    def __init__(self, service: Service, receiver: Receiver) -> None:
        self._receiver, self._settings = receiver, service.site.dicom
        self._service = service
        self._last_active = 0.0
        self._refused = service.metrics.instances.labels("refused")
        self._room = receiver.room
        self._turned_away: WeakSet[Association] = WeakSet()
        self._unanswered: WeakKeyDictionary[Association, int] = WeakKeyDictionary()
        self._latest: WeakKeyDictionary[Association, tuple[str, Dataset]] = WeakKeyDictionary()
        self._loop = asyncio.get_running_loop()

        self._entity = entity = AE(self._settings.ae_title)
        entity.require_called_aet = True
        entity.maximum_associations = _ASSOCIATIONS
        entity.maximum_pdu_size = _PDU_BYTES
        entity.add_supported_context(Verification)
        for context in AllStoragePresentationContexts:
            entity.add_supported_context(str(context.abstract_syntax), _SYNTAXES)
        host, port = self._settings.host, self._settings.port or 0
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_REQUESTED, self._admit),
            (evt.EVT_DATA_RECV, self._count),
            (evt.EVT_ACCEPTED, self._vacate),
            (evt.EVT_C_ECHO, self._echo),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_ABORTED, self._cut_off),
            (evt.EVT_CONN_CLOSE, self._vacate),
        ]
        tls = self._settings.tls.context(server=True) if self._settings.tls else None
        if tls:  # pynetdicom would shake hands as it accepts, where one silent caller blocks all
            lazily = partial(tls.wrap_socket, do_handshake_on_connect=False)
            tls.wrap_socket = lazily  # type: ignore[method-assign]
        try:
            entity.start_server((host, port), block=False, ssl_context=tls, evt_handlers=handlers)
        except OSError as error:
            raise SetupError(f"Cannot take DICOM on {host}:{port}: {error.strerror}.") from None

    def close(self) -> None:
        """Transfers under way may finish first."""
        deadline = self._service.drain()
        while self._entity.active_associations and time.monotonic() < deadline:
            if not self._unanswered and time.monotonic() > self._last_active + _IDLE_SECONDS:
                break
            time.sleep(0.05)
        self._entity.shutdown()

    def _caller(self, association: Association) -> DicomCaller | None:
        requestor = association.requestor
        title = getattr(requestor.primitive, "calling_ae_title", "").strip()
        for caller in self._settings.callers:
            if caller.ae_title == title and ip_address(requestor.address) in caller.address:
                return caller
        log.warning("%r at %s is not among dicom.callers.", title, requestor.address)
        return None

    def _admit(self, event: evt.Event) -> None:
        if self._caller(event.assoc) is None:
            event.assoc.acse.send_reject(_PERMANENT, _BY_USER, _UNKNOWN_CALLER)
            event.assoc.kill()
        elif self._service.draining:
            event.assoc.acse.send_reject(_TRANSIENT, _BY_PROVIDER, _CONGESTION)
            event.assoc.kill()

    def _count(self, event: evt.Event) -> None:
        """pynetdicom gathers an instance in memory, whatever its size."""
        if event.assoc in self._turned_away:
            return
        self._last_active = time.monotonic()
        # Out of the table meanwhile, or another thread could give the same bytes back.
        before = self._unanswered.pop(event.assoc, 0)
        size = before + len(event.data)
        try:
            self._room.check(size)
            self._room.take(len(event.data))
        except TriagateError as error:
            log.warning("A DICOM association is aborted: %s", error)
            self._refused.inc()
            self._turned_away.add(event.assoc)
            self._room.give_back(before)
            event.assoc.abort(block=False)
        else:
            self._unanswered[event.assoc] = size

    def _vacate(self, event: evt.Event) -> None:
        self._last_active = time.monotonic()
        self._room.give_back(self._unanswered.pop(event.assoc, 0))

    def _echo(self, event: evt.Event) -> int:
        self._vacate(event)
        return SUCCESS

    def _cut_off(self, event: evt.Event) -> None:
        if latest := self._latest.pop(event.assoc, None):
            asyncio.run_coroutine_threadsafe(self._receiver.cut_off(*latest), self._loop).result()

    def _store(self, event: evt.Event) -> Dataset:
        caller, answer = self._caller(event.assoc), Dataset()
        assert caller, "it was admitted"
        try:
            instance = read_instance(event.encoded_dataset())
            self._latest[event.assoc] = caller.name, instance.header
            receiving = self._receiver.receive(caller.name, instance, title=caller.ae_title)
            answer.Status = asyncio.run_coroutine_threadsafe(receiving, self._loop).result().status
            if answer.Status == DISCARDED:
                answer.ErrorComment = "No route matches this image"
        except TriagateError as error:
            log.warning("A DICOM instance from %s was refused: %s", caller.ae_title, error)
            self._refused.inc()
            answer.Status, answer.ErrorComment = refusal(error.status), str(error)[:64]
        except Exception as error:
            log_unexpected(error)
            answer.Status = OUT_OF_RESOURCES
        self._vacate(event)
        return answer
