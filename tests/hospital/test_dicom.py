"""Studies go from dcmtk and Orthanc to the service, and results come back into Orthanc."""

import io
import socket
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import highdicom
import numpy as np
import pytest
from fhir.resources.R4B.bundle import Bundle
from pydicom import Dataset, dcmread

from loadtests.servers import Triagate, free_port
from tests.hospital import studies
from tests.hospital.studies import SHAPE, boxes, check_valid, image, instance_uid, new_uid, says
from tests.inputs.samples import edited
from tests.peers import Orthanc, dcmtk, eventually, files_holding, metric, read_next
from tests.support import clear_case, encode, strange_case

SITE = """
[dicom]
port = {port}
quiet_seconds = 1.5
late_seconds = {late}
pacs = {{ ae_title = "PACS", host = "127.0.0.1", port = {pacs} }}
callers = [
    {{ ae_title = "PACS", address = "127.0.0.1" }},
    {{ ae_title = "SCANNER", address = "127.0.0.0/30" }},
    {{ ae_title = "ELSEWHERE", address = "127.0.0.9" }},
]
routes = [
    {{ model = "bars", match = {{ Modality = ["cr", "DX"] }} }},
    {{ model = "deep", match = {{ Modality = "MR" }} }},
    {{ model = "flat", match = {{ SeriesDescription = "*[fetal]*" }}, callers = ["SCANNER"] }},
]
"""


@pytest.fixture(scope="module")
def bundles(bundle, tmp_path_factory):
    deep = studies.build_segmenter(tmp_path_factory.mktemp("deep"), "deep", SHAPE)
    flat = studies.build_segmenter(tmp_path_factory.mktemp("flat"), "flat", SHAPE[1:], 1)
    return [bundle.path, deep.path, flat.path]


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc")) as running:
        yield running


def hospital(bundles, pacs, folder, late, *options):
    port = free_port()
    (folder / "site.toml").write_text(SITE.format(port=port, pacs=pacs.dicom_port, late=late))
    options = ["--site", folder / "site.toml", "--workers", 1, "--max-upload-mib", 1, *options]
    server = Triagate(bundles, folder / "state", *options)

    def call(program, *arguments, title="SCANNER", called="TRIAGATE"):
        command = [dcmtk(program), "-aet", title, "-aec", called, "127.0.0.1", str(port)]
        return subprocess.run([*command, *arguments], capture_output=True).returncode

    def send(*files, options=()):
        paths = [folder / f"{n}.dcm" for n in range(len(files))]
        for path, file in zip(paths, files, strict=True):
            path.write_bytes(file)
        return call("storescu", *options, *paths)

    def results(study, count):
        eventually(lambda: len(pacs.results(study)) >= count)
        eventually(lambda: metric(server, "triagate_pending_") == 0)
        documents = pacs.results(study)
        assert len(documents) == count
        for document in documents:
            check_valid(document, folder)
        return documents

    return SimpleNamespace(
        server=server, pacs=pacs, port=port, call=call, send=send, results=results
    )


@pytest.fixture(scope="module")
def site(bundles, pacs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    made = hospital(bundles, pacs, folder, 600)
    with made.server as server:
        peer = {"AET": "TRIAGATE", "Host": "127.0.0.1", "Port": made.port}
        pacs.http.put("/modalities/gate", json=peer).raise_for_status()
        web = {"Url": f"{server.url}/dicomweb/", "HttpHeaders": server.headers}
        pacs.http.put("/dicom-web/servers/gate", json=web).raise_for_status()
        yield made


def settle(server, report, **answer):
    return read_next(server, says(report)["Tracking Identifier"], **answer)


def predecessor(report):
    series = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    return series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID


def mask_on(document, files):
    return highdicom.seg.Segmentation.from_dataset(document).get_pixels_by_source_instance(
        list(map(instance_uid, files)), combine_segments=True, assert_missing_frames_are_empty=True
    )


def stow(server, files, path="/dicomweb/studies"):
    parts = [b"--b\r\nContent-Type: application/dicom\r\n\r\n" + file + b"\r\n" for file in files]
    named = b'--b\r\nContent-Disposition: attachment; filename="first"'
    parts[0] = named + parts[0].removeprefix(b"--b")  # the others count all the same
    headers = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=b'}
    reply = server.http.post(path, content=b"".join(parts) + b"--b--", headers=headers)
    return reply.status_code, Dataset.from_json(reply.json())


def test_only_listed_callers_get_in(site):
    assert site.call("echoscu") == 0
    assert site.call("echoscu", title="STRANGER") != 0
    assert site.call("echoscu", title="ELSEWHERE") != 0
    assert site.call("echoscu", called="OTHER") != 0


def test_orthanc_sends_a_study_and_finds_the_report_in_it(site, pacs):
    file = image(clear_case(), study := new_uid())
    scout = image(strange_case(), study, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    stored = pacs.add(file, scout)
    pacs.http.post("/modalities/gate/store", json=[stored]).raise_for_status()
    (report,) = site.results(study, 1)
    assert len(pacs.http.get(f"/studies/{stored}/instances").json()) == 3
    assert (says(report)["Status"], says(report)["Finding"]) == ("Automatic result", "left")
    assert (report.PatientName, report.AccessionNumber) == ("PLANTED^Jürgen", "PLANTED-2")
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    assert "PatientAddress" not in report

    # Forwarded again, with the report in it, the study makes no new case.
    before = metric(site.server, "triagate_predictions_total")
    pacs.http.post("/modalities/gate/store", json=[stored]).raise_for_status()
    # Nor does the image in another transfer syntax, or its raw twin.
    assert site.send(file, options=["-xi"]) == 0
    assert site.send(image(clear_case(), study, PresentationIntentType="FOR PROCESSING")) == 0
    site.results(study, 1)
    assert metric(site.server, "triagate_predictions_total") == before


def test_a_superseded_case_says_no_more(site):
    file = image(strange_case(1), study := new_uid())
    assert site.send(file) == 0
    (waiting,) = site.results(study, 1)
    settle(site.server, waiting, label="middle")
    _, verdict = site.results(study, 2)
    assert site.send(edited(file, PixelData=strange_case(2).tobytes())) == 0
    *_, second = site.results(study, 3)
    assert site.send(edited(file, PixelData=b"00")) == 0
    *_, failure = site.results(study, 4)
    assert says(failure)["Status"] == "Not analysed"
    assert predecessor(second) == verdict.SOPInstanceUID
    assert predecessor(failure) == second.SOPInstanceUID

    settle(site.server, second, label="right")
    other = new_uid()
    assert site.send(image(clear_case(), other)) == 0
    site.results(other, 1)  # deliveries have got past the verdict
    site.results(study, 4)


def test_a_deferred_case_shows_no_finding_and_the_verdict_follows(site):
    study = new_uid()
    order = Dataset()
    order.RequestedProcedurePriority = "STAT"
    file = image(strange_case(), study, RequestAttributesSequence=[order])
    assert site.send(file, options=["-xd"]) == 0
    (waiting,) = site.results(study, 1)
    assert (says(waiting)["Status"], waiting.PreliminaryFlag) == ("Awaiting review", "PRELIMINARY")
    assert not {"left", "middle", "right"} & set(says(waiting).values())
    case_id = settle(site.server, waiting, label="middle")
    assert site.server.http.get(f"/cases/{case_id}").json()["urgency"] == "emergency"
    _, verdict = site.results(study, 2)
    assert (says(verdict)["Finding"], verdict.PreliminaryFlag) == ("middle", "FINAL")
    assert predecessor(verdict) == waiting.SOPInstanceUID


def test_a_series_by_stow_gets_a_segmentation_on_its_own_slices(site, pacs):
    volume, mask = boxes(SHAPE, 1)
    files = studies.series(volume, study := new_uid())
    body = {"Resources": [pacs.add(*files)], "Synchronous": True}
    pacs.http.post("/dicom-web/servers/gate/stow", json=body).raise_for_status()
    segmentation, report = site.results(study, 2)
    assert np.array_equal(mask_on(segmentation, files), mask)
    assert says(report)["bright, voxels"] == (mask == 2).sum()

    # The same series as the parts of one request, in either order, is one case.
    def post(files):
        parts, headers = [("file", ("f", file)) for file in files], {"Idempotency-Key": "series"}
        return site.server.http.post("/predict?model=deep", files=parts, headers=headers).json()

    assert post(files)["case_id"] == post(files[::-1])["case_id"]
    resources = site.server.http.get(f"/cases/{post(files)['case_id']}/fhir").json()
    observation = Bundle.model_validate(resources).entry[1].resource
    assert observation.component[1].valueQuantity.value == int((mask == 2).sum())


def test_a_multi_frame_mask_lies_on_the_right_frames(site):
    (volume, mask), order = boxes(SHAPE, 2), [1, 2, 3, 5, 0, 4]
    file = studies.enhanced(volume, study := new_uid(), order)
    assert stow(site.server, [file])[0] == 200
    found = highdicom.seg.Segmentation.from_dataset(site.results(study, 2)[0])
    frames = found.get_pixels_by_source_frame(
        instance_uid(file), range(1, 7), combine_segments=True, assert_missing_frames_are_empty=True
    )
    assert np.array_equal(frames, mask[order])


def test_an_audit_corrects_a_mask_only_if_it_disagrees(site):
    pixels, mask = boxes(SHAPE[1:], 3)

    def audit(drawn):
        file = image(pixels, study := new_uid(), "US", SeriesDescription="A [Fetal] head")
        assert site.send(file) == 0
        _, report = site.results(study, 2)
        return file, study, settle(site.server, report, mask=encode(drawn))

    _, agreed, _ = audit(mask)
    file, study, case_id = audit(mask[:, ::-1])
    *_, disputed = site.results(study, 3)
    assert says(disputed)["Status"] == "Awaiting review"
    settle(site.server, disputed, mask=encode(mask[:, ::-1]))
    *_, segmentation, correction = site.results(study, 5)
    assert says(correction)["Status"] == "Corrected by a reader"
    assert np.array_equal(mask_on(segmentation, [file])[0], mask[:, ::-1])
    resources = site.server.http.get(f"/cases/{case_id}/fhir").json()["entry"]
    assert resources[2]["resource"]["status"] == "corrected"
    site.results(agreed, 2)


def test_a_late_slice_makes_a_case_of_the_whole_series(site):
    files = studies.series(boxes(SHAPE, 4)[0], study := new_uid())
    _, first = stow(site.server, files[:5])
    link = first.ReferencedSOPSequence[0].RetrieveURL
    eventually(lambda: site.server.http.get(link).status_code == 200)
    _, second = stow(site.server, files[5:])
    link = second.ReferencedSOPSequence[0].RetrieveURL
    eventually(lambda: site.server.http.get(link).status_code == 200)
    assert site.server.http.get(link).json()["prediction"]["shape"] == list(SHAPE)

    def reports():
        return [each for each in site.pacs.results(study) if each.Modality == "SR"]

    eventually(lambda: len(reports()) == 2)
    assert predecessor(reports()[1]) == reports()[0].SOPInstanceUID


def test_a_series_that_is_cut_off_is_decided_only_when_the_rest_comes(site):
    files = studies.series(boxes(SHAPE, 6)[0], study := new_uid())
    assert site.send(*files[:4], options=["--abort"]) == 0
    (failure,) = site.results(study, 1)
    assert says(failure)["Reason"] == "incomplete series"
    assert site.send(*files) == 0
    *_, report = site.results(study, 3)
    assert says(report)["Status"] == "Automatic result"
    assert predecessor(report) == failure.SOPInstanceUID


def test_stow_says_what_became_of_each_instance(site):
    study = new_uid()
    good, unrouted = image(clear_case(), study), image(clear_case(), study, "XA")
    foreign = image(clear_case(), new_uid())
    files = [good, unrouted, foreign, b"hello"]
    status, answer = stow(site.server, files, f"/dicomweb/studies/{study}")
    stored, discarded = answer.ReferencedSOPSequence
    assert (status, stored.ReferencedSOPInstanceUID) == (202, instance_uid(good))
    assert (discarded.WarningReason, answer.FailedSOPSequence[0].FailureReason) == (0xB006, 0xA900)
    assert answer.OtherFailuresSequence[0].FailureReason == 0xC000
    assert stow(site.server, [b"hello"])[0] == 409
    assert stow(site.server, [edited(good, SeriesInstanceUID=["1.2", "1.3"])])[0] == 409
    assert site.server.http.post("/dicomweb/studies", content=good).status_code == 415


def test_an_image_that_cannot_be_decided_is_reported_as_such(site):
    dataset = dcmread(io.BytesIO(image(clear_case(), study := new_uid())))
    dataset.PixelData = dataset.PixelData[:20]
    dataset.save_as(file := io.BytesIO())
    assert site.send(file.getvalue()) == 0
    (report,) = site.results(study, 1)
    assert (says(report)["Status"], says(report)["Reason"]) == ("Not analysed", "unreadable input")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tags_that_break_the_standard_do_not_hold_a_report_back(site):
    odd = {"PatientSex": "female", "StudyDate": "2024-01-02", "PatientName": "PLANTED"}
    odd["PatientID"] = "AB\\12"
    file = image(clear_case(), study := new_uid(), SOPClassUID="1.3.46.670589.5.0.1", **odd)
    assert stow(site.server, [file])[0] == 200
    (report,) = eventually(lambda: site.pacs.results(study))
    assert (report.PatientSex, says(report)["Finding"]) == ("female", "left")
    assert report.PatientID == ["AB", "12"]  # as pydicom reads a backslash
    assert "PLANTED" not in site.server.log.read_text()


def test_what_is_over_the_limit_is_refused_and_never_decided_in_part(site):
    assert site.send(image(np.zeros((2000, 2000), np.uint8), new_uid())) != 0
    files = studies.series(np.zeros((4, 600, 600), np.uint8), study := new_uid())
    assert site.send(*files) != 0
    (report,) = site.results(study, 1)
    assert says(report)["Reason"] == "too large"


def test_c_store_shares_the_memory_for_uploads_and_gives_it_back(site):
    large = image(np.zeros((950, 950), np.uint8), new_uid(), "SR")  # passed over, once read
    assert site.send(*[large] * 6) == 0
    head = "POST /predict?model=bars HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n"
    head += f"Authorization: {site.server.headers['Authorization']}\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(4):
            slow = stack.enter_context(socket.create_connection(("127.0.0.1", site.server.port)))
            slow.sendall(head.encode() + bytes(990_000))
        eventually(lambda: site.send(large) != 0)
    eventually(lambda: site.send(large) == 0)


def test_nothing_is_lost_to_a_kill_or_a_pacs_outage_and_no_identifier_stays(
    bundles, redis, tmp_path
):
    pacs, (volume, mask) = Orthanc(tmp_path / "orthanc"), boxes(SHAPE, 5)
    site = hospital(bundles, pacs, tmp_path, 0, "--redis-url", redis.url, "--lease-seconds", 3)
    files = studies.series(volume, study := new_uid())
    with site.server as server:
        deferred = image(strange_case(), other := new_uid())
        assert site.send(deferred, *files[::-1]) == 0
        server.kill()
        server.start()
        eventually(lambda: "The PACS is unreachable" in server.log.read_text())
        with pacs:
            assert np.array_equal(mask_on(site.results(study, 2)[0], files), mask)
            (waiting,) = site.results(other, 1)
            eventually(lambda: not files_holding(tmp_path / "state", b"UNNEEDED"))
            assert len(files_holding(tmp_path / "state", b"PLANTED")) == 1
            settle(server, waiting, label="left")
            site.results(other, 2)

            assert site.send(*files, options=["-xi"]) == 0  # as a PACS forwards a changed study
            site.results(study, 2)
            eventually(lambda: not files_holding(tmp_path / "state", b"UNNEEDED"))
            assert site.send(edited(files[0], SOPInstanceUID=new_uid())) == 0  # a straggler
            assert says(site.results(study, 3)[-1])["Reason"] == "incomplete series"
            eventually(lambda: not files_holding(tmp_path / "state", b"PLANTED"))
        public = server.http.get("/metrics").content + server.log.read_bytes()
    for identifier in (b"PLANTED", b"2.25.424242."):
        assert identifier not in public
        assert not files_holding(tmp_path / "redis", identifier)
