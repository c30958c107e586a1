"""Puts a patient's name wherever a careless caller could."""

import base64
import io
import json
import re
import struct
import zipfile
import zlib

import numpy as np
from PIL import Image, PngImagePlugin
from pydicom import dcmread, uid
from pynetdicom import AE

from tests.auth.callers import connect, new_key
from tests.hospital.studies import image, new_uid
from tests.peers import eventually
from tests.support import encode, strange_case

NAME = "PLANTED"  # tests.hospital.studies puts it in PatientName, PatientID and AccessionNumber
NOTE = f"Ask {NAME} to come back"


def good_files():
    """Large enough for the blob store, or small enough for the case's record; all for review."""
    large = np.kron(strange_case(), np.ones((10, 10), np.uint8))
    text, exif = PngImagePlugin.PngInfo(), Image.Exif()
    text.add_text("Patient", NAME)
    exif[0x010E] = NAME
    return [
        image(large, new_uid(), ImageComments=NAME),
        image(strange_case().astype(np.uint16), new_uid(), WindowCenter=100, WindowWidth=50),
        encode(large, pnginfo=text, exif=exif),
        encode(strange_case(), "JPEG", quality=100, exif=exif, comment=NAME),
        encode(strange_case(), "TIFF", description=NAME),
    ]


def bad_files():
    name, good = NAME.encode(), good_files()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(f"{NAME}/{NAME}.dcm", good[0])
        archive.writestr(f"{NAME}.txt", NAME)
    with zipfile.ZipFile(channels := io.BytesIO(), "w") as archive:
        archive.writestr(f"{NAME}_a.png", good[2])
        archive.writestr(f"{NAME}_b.png", encode(strange_case()))
    profile = name + b"\0\0" + zlib.compress(name)  # libpng prints the name of a bad one
    chunk = struct.pack(">I4s", len(profile), b"iCCP") + profile
    chunk += struct.pack(">I", zlib.crc32(chunk[4:]))
    random, spoilt = np.random.default_rng(0), []
    for file in good:
        # Not in the pixels, which are kept. A JPEG's begin with the tables that code them.
        end = min(max(len(file) - 300, 100), 900)
        if file.startswith(b"\xff\xd8"):
            end = file.index(b"\xff\xdb") - len(name)
        for place in random.integers(8, end, 6):
            spoilt.append(file[:place] + name + file[place + len(name) :])
    return [
        name,
        *spoilt,
        *(file[: len(file) * 3 // 4] for file in good),
        good[0].replace(b"MONOCHROME2", name + b"1234"),
        good[0].replace(uid.ExplicitVRLittleEndian.encode(), name.ljust(19, b".")),
        good[0].replace(uid.ComputedRadiographyImageStorage.encode(), name.ljust(25, b".")),
        good[1].replace(b"100.0 ", name[:6]).replace(b"50.0", b"PLAN"),
        good[2][:33] + chunk + good[2][33:],
        b"\x93NUMPY\x01\x00\x10\x00{'descr':'" + name + b"'}",
        packed.getvalue(),
        channels.getvalue(),
        json.dumps({NAME: NAME}).encode(),
        json.dumps({"image": NAME}).encode(),
    ]


def visit(server, dicom_port):
    """Returns every reply's bytes, and apart from them the kept images."""
    replies, images = [], []

    def ask(method, path, into=replies, **arguments):
        reply = server.http.request(method, path, **arguments)
        assert reply.status_code < 500, (path, reply.text)
        into.append(str(reply.headers.raw).encode() + reply.content)
        return reply

    query = dict.fromkeys(["patient", NAME], NAME)
    for number, file in enumerate(good_files()):
        headers = {"Idempotency-Key": f"{NAME}-{number}", "User-Agent": NAME}
        form = {"files": {NAME: (f"{NAME}.dcm", file)}, "data": {"patient": NAME}}
        made = ask("POST", "/predict", **form, params=query, headers=headers).json()
        assert made["decision"] == "review"
        assert ask("POST", "/predict", content=b"other", headers=headers).status_code == 422
        for prefix in ("", "/console"):
            assert ask("GET", f"{prefix}/cases/{made['case_id']}/input", images).is_success
    as_json = {"image": base64.b64encode(good_files()[0]).decode(), "patient": NAME}
    assert ask("POST", "/predict", json=as_json).is_success
    for file in bad_files():
        ask("POST", "/predict", content=file)
    ask("POST", "/predict/batch", files=[("file", (NAME, file)) for file in bad_files()[-10:]])
    for file in (good_files()[0], bad_files()[-10]):
        later = ask("POST", "/predict", content=file, headers={"Prefer": "respond-async"})
        eventually(lambda at=later.headers["Location"]: ask("GET", at).status_code == 200)
    for file in (good_files()[0], *bad_files()[-10:-6]):
        body = b"--x\r\nContent-Type: application/dicom\r\n\r\n%s\r\n--x--" % file
        related = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=x'}
        ask("POST", "/dicomweb/studies", content=body, headers=related)
    _store_by_dicom(dicom_port)
    _fill_every_field(server, ask, made["case_id"])

    reader = new_key(server, "reader", "review")
    claim = ask("POST", "/reviews/claim", headers=reader).json()
    verdict = {"lease": claim["lease"], "label": NAME, "note": NOTE}
    path = f"/reviews/{claim['case_id']}/verdict"
    assert ask("POST", path, json=verdict, headers=reader).status_code == 422
    assert NOTE in server.http.post(path, json=verdict | {"label": "left"}, headers=reader).text
    ask("POST", "/truths", content=f"case_id,truth\n{NAME},left\n{made['case_id']},{NAME}\n")
    ask("POST", "/truths", content=f"{NAME},truth\n1,2\n")
    with connect(server) as link:
        link.sendall(f"{NAME} /{NAME} {NAME}\r\n\r\n".encode())
        replies.append(link.recv(1000))

    eventually(lambda: "triagate_pending_cases 0" in ask("GET", "/metrics").text)
    for path in ("/monitoring", "/audit", "/docs", f"/cases/{claim['case_id']}/fhir"):
        assert ask("GET", path).is_success
    return {"replies": replies, "images": images}


def _fill_every_field(server, ask, case_id):
    """Each parameter and each key of a JSON body, in turn, on every documented route."""
    document = server.http.get("/openapi.json").json()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            usual = {"case_id": case_id, "name": "bars" if "models" in path else "x"}
            known = path.format(**usual, version="x", study="1")
            if method == "delete" or path.endswith(("pause", "rollback", "claim")):
                known = known.replace("bars", "x") + "?model=x"  # leave the service as it is
            ask(method, re.sub("{.*?}", NAME, path) + f"?model={NAME}", content=NAME)
            ask(method, f"{known.partition('?')[0]}/{NAME}/?{NAME}")
            for field in operation.get("parameters", ()):
                if field["in"] == "query" and "?" not in known:
                    ask(method, known, params={field["name"]: f"{NAME} x"})
            if "requestBody" in operation or method == "post":
                for body in ({NAME: NAME}, {"inputs": [{"name": NAME, "datatype": NAME}]}):
                    ask(method, known, json=body)
                ask(method, known, content=NAME, headers={"Content-Type": f"multipart/{NAME}"})
    ask("GET", "/me", headers={"Authorization": f"Bearer {NAME}"})


def _store_by_dicom(port):
    scanner = AE("SCANNER")
    scanner.add_requested_context(uid.ComputedRadiographyImageStorage, uid.ExplicitVRLittleEndian)
    link = scanner.associate("127.0.0.1", port, ae_title="TRIAGATE")
    good, bad = (dcmread(io.BytesIO(good_files()[0])) for _ in range(2))
    del bad.PixelData
    assert link.send_c_store(good).Status == 0
    link.send_c_store(bad)
    link.release()
