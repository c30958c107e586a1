from playwright.sync_api import expect

from tests.console.site import Site
from tests.monitor.hospital import Hospital
from tests.support import CLASSES, bars, clear_case, strange_case


def test_the_page_follows_a_model_and_only_an_admin_can_pause_it(bundle, open_console, tmp_path):
    with Site([bundle.path], tmp_path) as site:
        hospital = Hospital(site)
        watcher = open_console(site.url).sign_in(site.key("safety", "monitor"))
        watcher.sees("Too early to say")
        expect(watcher.page.get_by_role("button", name="Pause")).to_be_hidden()
        hospital.send(*bars(40, seed=1))
        hospital.send([strange_case(seed) for seed in range(30)], [0] * 30)
        watcher.sees("The cases have changed")
        watcher.check_accessibility()
        watcher.page.goto("about:blank")

        admin = open_console(site.url).sign_in(site.key("chief", "admin"), "#/monitoring")
        admin.page.on("dialog", lambda dialog: dialog.accept())
        admin.page.get_by_role("button", name="Pause").click()
        admin.sees("chief paused it")
        assert hospital.send(*bars(1))[0]["reasons"][0] == "paused"
        admin.page.get_by_role("button", name="Resume").click()
        admin.sees("The cases have changed")
        assert hospital.report()["paused"] is None
        admin.page.goto("about:blank")


def test_a_dispute_that_waits_is_a_warning(audited, open_console, tmp_path):
    with Site([audited.path], tmp_path) as site:
        hospital, (images, labels) = Hospital(site), bars(1)
        hospital.send(images, (labels + 1) % len(CLASSES))
        del hospital.readers[1:]
        hospital.read()
        watcher = open_console(site.url).sign_in(site.key("safety", "monitor"))
        watcher.sees("Disputed audits wait for another reader: 1")
        watcher.page.goto("about:blank")


def test_an_error_over_the_bound_is_said_though_the_model_is_not_paused(
    audited, open_console, tmp_path
):
    with Site([audited.path], tmp_path) as site:
        hospital = Hospital(site)
        hospital.send([clear_case()] * 12, [2] * 12)
        hospital.read()
        assert hospital.report()["paused"]["cause"] == "audits"
        site.http.post("/models/audited/resume").raise_for_status()
        watcher = open_console(site.url).sign_in(site.key("safety", "monitor"))
        watcher.sees("The audits so far show more errors than the bound")
        watcher.page.goto("about:blank")
