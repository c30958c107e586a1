import pytest

from loadtests.servers import Triagate
from tests.peers import SECRET, Receiver, eventually, files_holding, metric, read_next
from tests.support import clear_case, encode, strange_case
from triagate.errors import SetupError
from triagate.serving.site import check_routes, read_site

ASYNC = {"Prefer": "respond-async"}


def serving(bundle, folder, site, *options):
    (folder / "site.toml").write_text(site)
    options = ["--site", folder / "site.toml", "--workers", 1, *options]
    return Triagate([bundle.path], folder / "state", *options)


def post(server, content, **headers):
    return server.http.post("/predict", content=content, headers=headers).json()["case_id"]


def test_a_receiver_that_is_down_across_a_restart_gets_every_webhook(
    bundle, tmp_path, store_options
):
    receiver = Receiver()
    with serving(bundle, tmp_path, receiver.toml(), *store_options) as server:
        for seed in range(4):
            post(server, encode(strange_case(seed)))
        expected = [("case.reviewed", read_next(server, label="left")) for _ in range(3)]
        eventually(lambda: "unreachable" in server.log.read_text())
        assert metric(server, "triagate_pending_deliveries") > 0
        # These are killed before the follower, or a worker, has had time for them.
        expected.append(("case.reviewed", read_next(server, label="left")))
        expected.append(("case.decided", post(server, encode(clear_case()), **ASYNC)))
        expected.append(("case.failed", post(server, b"not an image", **ASYNC)))
        server.kill()
        server.start()
        with receiver:
            eventually(lambda: len(receiver.taken) >= len(expected))
            eventually(lambda: metric(server, "triagate_pending_deliveries") == 0)
    assert receiver.news() == sorted(expected)
    assert not files_holding(tmp_path / "state", SECRET.encode())
    assert SECRET not in server.log.read_text()


def test_corrections_reach_the_configured_targets_and_no_other(audited, tmp_path):
    with (
        Receiver() as stranger,
        Receiver(307, 500, location=stranger.url) as everything,
        Receiver() as choosy,
    ):
        site = everything.toml() + choosy.toml("choosy", 'events = ["case.corrected"]')
        server = serving(audited, tmp_path, site + stranger.toml("other", 'callers = ["other"]'))
        server.environment |= {"HTTP_PROXY": stranger.url, "NO_PROXY": "", "no_proxy": ""}
        with server:
            for _ in range(2):
                post(server, encode(clear_case()))
            agreed, wrong = (read_next(server, label=label) for label in ("left", "right"))
            eventually(lambda: ("case.disputed", wrong) in everything.news())
            assert read_next(server, label="right") == wrong
            eventually(lambda: len(everything.taken) == 3 and choosy.taken)
            eventually(lambda: metric(server, "triagate_pending_deliveries") == 0)
    assert everything.news() == [
        ("case.corrected", wrong),
        ("case.disputed", wrong),
        ("case.reviewed", agreed),
    ]
    assert (len(everything.tries), len(set(everything.tries))) == (5, 3)
    assert not stranger.tries
    (correction,) = (each["data"] for each in choosy.taken.values())
    assert (correction["prediction"]["label"], correction["verdict"]["label"]) == ("left", "right")


LISTENER = '[dicom]\nport = 104\n[[dicom.callers]]\nae_title = "CT"\naddress = "127.0.0.1"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[webhook]]", "did you mean 'webhooks'"),
        (Receiver().toml().replace(SECRET, "hunter2"), "openssl rand"),
        (Receiver().toml().replace("http:", "ftp:"), "webhooks.0.url"),
        (Receiver().toml() * 2, "a name of its own"),
        ("[dicom]\nport = 104", "who may call"),
        (LISTENER, "where the results go"),
        (LISTENER.replace("127.0.0.1", "scanner"), "callers.0.address"),
        ('[dicom]\nae_title = "SEVENTEEN_LETTERS"', "at most 16"),
        ('[[dicom.routes]]\nmodel = "lungs"', "take images are: bars"),
        ('[[dicom.routes]]\nmodel = "bars"\nmatch.modality = "CT"', "not a DICOM keyword"),
    ],
    ids=range(10),
)
def test_a_wrong_site_file_says_what_is_wrong(bundle, tmp_path, text, message):
    (tmp_path / "site.toml").write_text(text, encoding="utf-8-sig")
    with pytest.raises(SetupError, match=message) as raised:
        check_routes(read_site(tmp_path / "site.toml"), {"bars": bundle})
    assert "hunter2" not in str(raised.value)
