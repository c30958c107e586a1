"""The pages while models and kept inputs come and go."""

import shutil

from tests.console.site import Site
from tests.peers import eventually
from tests.support import encode, strange_case


def test_from_no_model_to_a_case_whose_input_is_gone(bundle, open_console, tmp_path):
    with Site([], tmp_path, "--keep-images-days", 0, "--lease-seconds", 1) as site:
        admin = open_console(site.url).sign_in(site.key("chief", "admin"), "#/try")
        admin.sees("No model is served yet")

        zipped = shutil.make_archive(tmp_path / "bundle", "zip", bundle.path)
        site.http.post("/models", content=(tmp_path / zipped).read_bytes()).raise_for_status()
        site.http.post("/models/bars/promote", json={"version": bundle.version}).raise_for_status()
        admin.page.goto(f"{site.url}/console#/monitoring")
        admin.sees(f"Version {bundle.version} has decided 0 cases")

        later = {"Prefer": "respond-async"}
        failed = site.http.post("/predict", content=b"no image", headers=later).json()["case_id"]
        eventually(lambda: site.case(failed)["state"] == "failed")
        admin.page.goto(f"{site.url}/console#/cases/{failed}")
        admin.sees("Its input was refused. The input is not PNG")

        case_id = site.defer("bars", encode(strange_case()))
        site.empty_queue()
        eventually(lambda: site.http.get(f"/cases/{case_id}/input").status_code == 410)
        admin.page.goto(f"{site.url}/console#/cases/{case_id}")
        admin.sees("The input was removed")
        admin.was_refused(410)
        admin.page.goto("about:blank")
