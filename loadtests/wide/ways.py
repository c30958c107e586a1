"""A running service, and each way of sending it a case."""

import base64
import io
import json

from pydicom import dcmread
from pydicom.uid import generate_uid
from pynetdicom import AE, AllStoragePresentationContexts, evt

from loadtests.servers import Triagate, free_port
from loadtests.wide.measure import wait_until
from triagate.serving.archive import zip_series

BATCH = 32


class Service(Triagate):
    """C-STORE goes to the model that an image's SeriesDescription names."""

    def __init__(self, models, work, *options):
        self.dicom_port, self._pacs_port = free_port(), free_port()
        routes = "".join(
            f'[[dicom.routes]]\nmodel = "{name}"\nmatch.SeriesDescription = "{name}"\n'
            for name in (model.name for model in models)
        )
        (site := work / "site.toml").write_text(
            f"[dicom]\nport = {self.dicom_port}\nquiet_seconds = 1\n"
            f'pacs = {{ ae_title = "PACS", host = "127.0.0.1", port = {self._pacs_port} }}\n'
            f'callers = [{{ ae_title = "SCANNER", address = "127.0.0.1" }}]\n{routes}'
        )
        bundles = [model.bundle for model in models]
        super().__init__(bundles, work / "state", "--site", site, *options)

    def __enter__(self):
        pacs, discard = AE("PACS"), [(evt.EVT_C_STORE, lambda _: 0)]
        pacs.supported_contexts = AllStoragePresentationContexts
        self._pacs = pacs.start_server(("127.0.0.1", self._pacs_port), False, evt_handlers=discard)
        return super().__enter__()

    def __exit__(self, *_):
        self._pacs.shutdown()
        super().__exit__()

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status()

    def post(self, path, **options):
        return self.http.post(path, **options).raise_for_status()

    def ways(self, model, files, batch=BATCH, picture=None):
        """By name, a function that sends one case, made of DICOM `files`, and waits for it.

        A `picture` is sent in their place over HTTP.
        """
        datasets = [dcmread(io.BytesIO(file)) for file in files]
        files = [picture] if picture else files
        whole, query = files[0] if len(files) == 1 else zip_series(files), {"model": model.name}
        parts = [("file", (str(number), file)) for number, file in enumerate(files)]
        text = json.dumps({"image": base64.b64encode(whole).decode()})

        def predict(**body):
            return lambda: self.post("/predict", params=query, **body).json()

        return {
            "/predict, raw": predict(content=whole),
            "/predict, multipart": predict(files=parts),
            "/predict, JSON": predict(content=text, headers={"Content-Type": "application/json"}),
            f"/predict/batch of {batch}": lambda: self._batch(query, whole, batch),
            "inference protocol": lambda: self._infer(model.name, whole),
            "C-STORE, until decided": lambda: self._store(model.name, datasets),
        }

    def _batch(self, query, content, count):
        files = [("file", ("case", content))] * count
        for result in self.post("/predict/batch", params=query, files=files).json()["results"]:
            assert "decision" in result, result

    def _infer(self, name, content):
        data = len(content).to_bytes(4, "little") + content
        tensor = {"name": "input", "shape": [1], "datatype": "BYTES"}
        header = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": len(data)}}]})
        length = {"Inference-Header-Content-Length": str(len(header))}
        self.post(f"/v2/models/{name}/infer", content=header.encode() + data, headers=length)

    def _store(self, name, datasets):
        def newest():
            return [case["case_id"] for case in self.get("/cases", limit=1).json()["cases"]]

        scanner, before, first = AE("SCANNER"), newest(), datasets[0]
        scanner.add_requested_context(first.SOPClassUID, first.file_meta.TransferSyntaxUID)
        association = scanner.associate(
            "127.0.0.1", self.dicom_port, ae_title="TRIAGATE", max_pdu=0
        )
        series = generate_uid(None)  # one that was sent before is skipped
        for number, dataset in enumerate(datasets, start=1):
            dataset.SeriesInstanceUID, dataset.SOPInstanceUID = series, f"{series}.{number}"
            dataset.SeriesDescription = name
            assert association.send_c_store(dataset).Status == 0
        association.release()
        wait_until(lambda: newest() != before, 120, pause=0.02)
