import gzip
import io
import json

import nibabel
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy.spatial import distance

from tests.console.bundles import AFFINE, MARKUP, nifti
from tests.console.site import Site
from tests.support import clear_case, encode, strange_case

FLAT = encode(np.full((40, 60), 90, np.uint8))


@pytest.fixture(scope="module")
def running(bundles, tmp_path_factory):
    paths = [bundles[name].path for name in ("bars", "value", "spots", "corrected")]
    # A page that closes with a claim in flight cannot hand that case back.
    with Site(paths, tmp_path_factory.mktemp("site"), "--lease-seconds", 12) as site:
        yield site


@pytest.fixture
def site(running):
    yield running
    running.empty_queue()


def test_a_label_a_value_and_a_mask_are_read_by_keyboard_and_stored(site, open_console):
    labelled = site.defer("bars", encode(strange_case()))
    measured = site.defer("problem", json.dumps([20, 9]))
    outlined = site.defer("spots", FLAT)
    reader = open_console(site.url).sign_in("wrong")
    reader.sees("This key is not known")
    reader.check_accessibility()
    reader.errors.clear()
    reader.sign_in(site.key("ada", "review"))

    reader.sees(labelled)
    reader.press("Enter")
    reader.sees("Choose a label first")
    reader.never_saw("out of its depth")
    reader.check_accessibility()
    reader.press("2", "n")
    reader.page.keyboard.type(f"{MARKUP} cps 13")
    reader.press("Enter")
    reader.sees("The model is out of its depth")
    stored = site.case(labelled)
    votes = stored["prediction"]["votes"][stored["prediction"]["label"]]
    reader.sees(f"{votes} of {stored['passes']} passes")
    expect(reader.page.locator("blockquote")).to_have_text(f"{MARKUP} cps 13")
    expect(reader.page.locator(".headline strong").first).to_have_text(MARKUP)
    expect(reader.page.locator(".panel img, .panel b")).to_have_count(0)
    reader.check_accessibility()
    assert f"{site.url}/console/cases/{measured}/input" in reader.requests  # before it is opened
    reader.press("a")
    reader.sees("Save amendment")
    reader.press("3", "Enter")
    reader.sees("You, amended")
    (read,) = site.case(labelled)["reads"]
    assert (read["label"], read["note"], read["blind"]) == (MARKUP, f"{MARKUP} cps 13", True)
    assert (read["reviewer"], read["amendment"]["label"]) == ("ada", "right")

    reader.press("Enter")
    reader.sees("What is your measurement?")
    expect(reader.page.locator(".measurements tbody tr")).to_have_text(["c020", "c19"])
    reader.page.keyboard.type("21,500")
    reader.press("Enter")
    reader.sees("Write 21500 or 21.500")
    reader.check_accessibility()
    reader.press("Backspace", "Backspace", "Enter")
    reader.sees("Likely range")
    reader.sees("Agree")
    reader.check_accessibility()
    assert site.case(measured)["verdict"]["value"] == 21.5

    reader.press("Enter")
    reader.sees("Outline each structure")
    reader.press("Enter")
    reader.sees("Draw the mask")
    reader.check_accessibility()
    # The thinnest brush, from the middle: a box that is then filled, a spot, and a slip undone.
    reader.press(*"[[[[[[")
    for side, steps in (("Right", 6), ("Down", 4), ("Left", 6), ("Up", 4)):
        reader.press(*[f"Shift+Arrow{side}"] * steps)
    reader.press("ArrowRight", "ArrowDown", "f", "0", "Space", "2", *["ArrowUp"] * 5, "Space")
    reader.press("ArrowUp", "f", "z", "Enter")
    reader.sees("Expected Dice")
    drawn = np.zeros((40, 60), np.uint8)
    drawn[20:25, 30:37], drawn[21, 31], drawn[16, 31] = 1, 0, 2
    assert np.array_equal(Image.open(io.BytesIO(site.verdict_mask(outlined))), drawn)
    with reader.page.expect_response("**/epistemic.png"):
        reader.press("e")
    reader.check_accessibility()

    reader.press("Enter")
    reader.sees("No case is waiting")
    reader.sees(site.defer("bars", encode(strange_case(1))))
    reader.press("?")
    reader.sees("Wider window")
    reader.check_accessibility()
    reader.press("Escape")
    reader.page.get_by_role("button", name="Sign out").click()
    assert reader.page.evaluate("sessionStorage.length") == 0


def test_the_window_reaches_one_grey_level_in_sixteen_bits(site, open_console):
    image = np.full((64, 64), 32767, np.uint16)
    image[:, 32:], image[0, 0], image[0, 1] = 32768, 0, 65535
    site.defer("bars", encode(image))
    reader = open_console(site.url).sign_in(site.key("bea", "review"))
    reader.sees("16-bit")

    def halves():
        return [reader.colour_at(across)[0] for across in (0.4, 0.6)]

    assert halves() == [127, 128]
    reader.press(*["Shift+W"] * 145)
    assert halves() == [0, 255]
    reader.press("i")
    assert halves() == [255, 0]
    reader.press("+", "+", *["ArrowRight"] * 4)
    assert halves() == [0, 0]
    reader.press("r")
    assert halves() == [127, 128]


def test_a_colour_image_keeps_its_colours(site, open_console):
    site.defer("bars", encode(np.full((20, 20, 3), (200, 30, 90), np.uint8)))
    reader = open_console(site.url).sign_in(site.key("bo", "review"))
    reader.sees("8-bit")
    assert reader.colour_at() == [200, 30, 90]


def test_leaving_hands_back_the_open_case_and_the_preloaded_one(site, open_console):
    first, second = (site.defer("bars", encode(strange_case(seed))) for seed in (2, 3))
    reader = open_console(site.url)
    with reader.page.expect_request(f"**/{second}/input"):
        reader.sign_in(site.key("cy", "review"))
    assert [site.case(case)["state"] for case in (first, second)] == ["claimed", "claimed"]
    reader.page.goto("about:blank")
    for case in (first, second):
        site.wait_for(case, "queued", reader)
        assert site.case(case)["history"][-1]["type"] == "case.released"


def test_a_pressing_case_is_not_held_back_and_comes_next(site, open_console):
    first, second = (site.defer("bars", encode(strange_case(n)), "urgent") for n in (4, 5))
    reader = open_console(site.url).sign_in(site.key("di", "review"))
    reader.sees("Next: urgent")
    site.wait_for(second, "queued", reader)
    reader.press("1", "p", "Enter")
    reader.sees("Next case")
    assert "label" not in (verdict := site.case(first)["verdict"])
    assert verdict["outcome"] == "poor_image"
    reader.press("Enter")
    reader.sees(second)


def test_a_second_opinion_is_blind_and_an_adjudicator_sees_both_reads(site, open_console):
    case = site.defer("bars", encode(strange_case(6)))
    for name, keys in (("eve", "1s"), ("flo", "3"), ("gus", "3")):
        reader = open_console(site.url).sign_in(site.key(name, "review"))
        reader.sees(case)
        expect(reader.page.locator(".reads li")).to_have_count(2 if name == "gus" else 0)
        reader.press(*keys, "Enter")
        reader.sees("Next case")
    assert site.case(case)["verdict"]["reviewer"] == "gus"


def test_an_uploaded_mask_is_checked_shown_and_stored(site, open_console):
    case, mask = site.defer("spots", FLAT), np.zeros((40, 60), np.uint8)
    mask[5:35, 10:40] = 2
    reader = open_console(site.url).sign_in(site.key("hal", "review"))
    reader.sees(case)
    reader.choose_file("g", "small.png", encode(mask[:20]))
    reader.sees("The mask is (20, 60)")
    reader.was_refused(422)
    reader.choose_file("g", "mask.png", encode(mask))
    expect(reader.page.get_by_role("alert")).to_have_count(0)
    red, green, _ = reader.colour_at(0.4)
    assert green > red
    reader.press("Enter")
    reader.sees("Next case")
    assert np.array_equal(Image.open(io.BytesIO(site.verdict_mask(case))), mask)


def test_a_correction_starts_from_the_models_mask_and_outlasts_a_change_of_page(site, open_console):
    image = np.full((40, 60), 128, np.uint8)
    image[10:30, 20:40] = 250
    case = site.defer("corrected", encode(image))
    reader = open_console(site.url).sign_in(site.key("lee", "review"))
    reader.sees("Not blind")
    reader.press("Enter")
    reader.sees("Correct the mask, or tick")
    reader.press(*"]]]]0", "Space")
    reader.page.get_by_role("link", name="Cases").click()
    site.wait_for(case, "queued", reader)
    reader.page.get_by_role("link", name="Review").click()
    reader.sees("Not blind")
    reader.press("Enter")
    reader.sees("Next case")
    model, drawn = (
        np.asarray(Image.open(io.BytesIO(content))) == 2
        for content in (
            site.http.get(f"/cases/{case}/files/mask.png").content,
            site.verdict_mask(case),
        )
    )
    assert (model[20, 30], drawn[20, 30], drawn[12, 22]) == (True, False, True)
    reader.sees(f"Dice {1 - distance.dice(model.ravel(), drawn.ravel()):.2f}")


def test_a_case_that_cannot_be_opened_does_not_bar_the_queue(site, open_console):
    first, second = (site.defer("bars", encode(strange_case(seed))) for seed in (8, 9))
    reader = open_console(site.url)
    reader.page.route(f"**/{first}/input", lambda route: route.fulfill(status=503), times=1)
    reader.sign_in(site.key("max", "review")).sees("could not be opened")
    reader.was_refused(503)
    reader.press("Enter")
    reader.sees(second)
    reader.press("1", "Enter")
    reader.sees("Next case")
    reader.press("Enter")
    reader.sees(first)


def test_a_long_list_of_classes_is_searched(bundles, tmp_path, open_console):
    with Site([bundles["many"].path], tmp_path) as site:
        case = site.defer("problem", json.dumps([0] * 14))
        reader = open_console(site.url).sign_in(site.key("ned", "review"))
        reader.sees(case)
        reader.page.keyboard.type("/ss M\n\n")
        reader.sees("less likely")
        assert site.case(case)["verdict"]["label"] == "class m"


def test_try_explains_a_decision_and_cases_finds_it(site, open_console):
    waiting = site.defer("bars", encode(strange_case(7)))
    reader = open_console(site.url).sign_in(site.key("ida", "review", "predict"), "#/try")
    reader.sees("Drop a file here")
    reader.check_accessibility()
    dropped = reader.page.evaluate_handle(
        """() => {
            const transfer = new DataTransfer();
            transfer.items.add(new File(["not an image"], "notes.txt"));
            return transfer;
        }"""
    )
    reader.page.dispatch_event(".drop", "drop", {"dataTransfer": dropped})
    reader.sees("The input is not PNG")
    reader.was_refused(415)
    reader.choose_file("c", f"{MARKUP}.png", encode(clear_case()))
    reader.sees("sure enough to answer without a reader")
    reader.sees("12 × 12")  # noqa: RUF001
    accepted = reader.page.locator(".about code").inner_text()
    other = site.http.post(f"/console/cases/{accepted}/input", content=FLAT)
    assert other.json()["code"] == "other_input"

    reader.page.get_by_role("link", name="Cases").click()
    expect(reader.page.get_by_role("row", name=waiting)).to_contain_text("Hidden until you read")
    reader.check_accessibility()
    reader.page.get_by_label("State").select_option("accepted")
    reader.page.get_by_label("From").fill("2020-01-01")
    reader.press("Enter")
    expect(reader.page.locator("tbody a")).to_have_text([accepted])
    reader.press("j", "Enter")
    reader.sees("Received and decided")
    reader.check_accessibility()
    reader.page.go_back()
    reader.sees("1 case")
    reader.press("/")
    reader.page.keyboard.type(f" {waiting}\n")
    reader.sees("The model's answer is hidden")


def test_arrays_need_a_key_and_keep_a_reader_blind(site):
    case, key = site.defer("spots", FLAT), site.key("jo", "review")
    for path, statuses in (("input", [401, 200, 200]), ("files/mask.png", [401, 404, 200])):
        keys = [{"Authorization": ""}, {"Authorization": f"Bearer {key}"}, {}]
        replies = [site.http.get(f"/console/cases/{case}/{path}", headers=each) for each in keys]
        assert [reply.status_code for reply in replies] == statuses
    assert "default-src 'none'" in site.http.get("/console").headers["content-security-policy"]
    assert site.http.get("/console/static/missing.js").status_code == 404


def test_a_volume_hangs_as_radiologists_expect_and_findings_and_late_reads_are_kept(
    bundles, tmp_path, open_console
):
    scan = np.full((6, 20, 30), -1000, np.int16)
    scan[4, 10:, 15:] = 900  # in the front and on the right of the patient
    paths = [bundles[name].path for name in ("scan", "findings")]
    with Site(paths, tmp_path, "--lease-seconds", 3) as site:
        case = site.defer("spots", nifti(scan))
        reader = open_console(site.url).sign_in(site.key("kit", "review"))
        reader.sees("Axial 4 / 6")
        reader.press("PageDown")
        corners = [
            reader.colour_at(across, down)[0] for down in (0.3, 0.7) for across in (0.3, 0.7)
        ]
        assert corners == [255, 0, 0, 0]
        box = reader.page.locator("canvas").bounding_box()
        reader.page.mouse.click(box["x"] + 0.3 * box["width"], box["y"] + 0.3 * box["height"])
        reader.page.wait_for_timeout(3500)  # past the first lease
        reader.press("v")
        reader.sees("Coronal")
        reader.press("Enter")
        reader.sees("Next case")
        stored = nibabel.Nifti1Image.from_bytes(gzip.decompress(site.verdict_mask(case)))
        assert np.array_equal(stored.affine, AFFINE)
        assert set(scan[np.asarray(stored.dataobj) == 1]) == {900}

        case = site.defer("problem", json.dumps([-1, 0, 0]))
        reader.page.route("**/renew", lambda route: route.fulfill(json={}))  # they never arrive
        reader.press("Enter")
        reader.sees("Which findings are present?")
        reader.press("0", "1", "3")
        site.wait_for(case, "queued", reader)
        reader.press("Enter")
        reader.sees("This read came too late")
        reader.was_refused(409)
        reader.page.unroute("**/renew")
        reader.press("Enter")
        reader.sees("Your draft is back")
        reader.press("Enter")
        reader.sees("Probability of each finding")
        assert site.case(case)["verdict"]["findings"] == ["effusion", "hopeless"]
