"""DICOM over TLS in both directions, and a transfer that SIGTERM finds under way."""

import io
import socket
import ssl

from pydicom import dcmread
from pydicom.uid import ComputedRadiographyImageStorage
from pynetdicom import AE

from loadtests.servers import Triagate, free_port
from tests.hospital.studies import image, new_uid
from tests.peers import eventually, taking_pacs
from tests.programs import certificate
from tests.support import clear_case

SITE = """
[dicom]
port = {port}
callers = [{{ ae_title = "SCANNER", address = "127.0.0.1" }}]
tls = {{ cert = "{ours[0]}", key = "{ours[1]}", ca = "{theirs[0]}" }}

[dicom.pacs]
ae_title = "PACS"
host = "127.0.0.1"
port = {pacs}
tls = {{ cert = "{ours[0]}", key = "{ours[1]}", ca = "{theirs[0]}" }}
"""


def test_images_and_results_travel_over_tls_and_a_stop_waits_for_the_transfer(bundle, tmp_path):
    ours, theirs = certificate(tmp_path, "triagate"), certificate(tmp_path, "hospital")
    port, pacs_port = free_port(), free_port()
    site = SITE.format(port=port, pacs=pacs_port, ours=ours, theirs=theirs)
    (tmp_path / "site.toml").write_text(site)

    def context(purpose, own=theirs):
        made = ssl.create_default_context(purpose, cafile=ours[0])
        made.verify_mode = ssl.CERT_REQUIRED
        if own:
            made.load_cert_chain(*own)
        return made

    def call(tls):
        scanner = AE("SCANNER")
        scanner.add_requested_context(ComputedRadiographyImageStorage)
        return scanner.associate(
            "127.0.0.1", port, ae_title="TRIAGATE", tls_args=tls and (tls, "127.0.0.1")
        )

    def send(association):
        return association.send_c_store(dcmread(io.BytesIO(image(clear_case(), new_uid())))).Status

    options = "--site", tmp_path / "site.toml", "--workers", 1
    with (
        taking_pacs(pacs_port, tls=context(ssl.Purpose.CLIENT_AUTH)) as (_, reports),
        Triagate([bundle.path], tmp_path / "state", *options) as server,
    ):
        assert not call(None).is_established
        assert not call(context(ssl.Purpose.SERVER_AUTH, own=None)).is_established
        with socket.create_connection(("127.0.0.1", port)):  # silent, and in nobody's way
            association = call(context(ssl.Purpose.SERVER_AUTH))
        assert send(association) == 0
        eventually(lambda: reports)

        assert send(association) == 0
        server.process.terminate()
        eventually(lambda: send(association) == 0 and "Draining" in server.log.read_text())
        assert [send(association) for _ in range(20)] == [0] * 20
        association.release()
        assert server.process.wait() == 0
