import re
from pathlib import Path

from playwright.sync_api import expect

from tests.cli.test_demo import demo


def test_the_demos_link_opens_a_blind_read_and_leaves_no_key_in_the_address(open_console):
    with demo() as output:
        link, url = re.search(r"((http://\S+)/console#key=\S+)", output).groups()
        reader = open_console(url)
        reader.page.goto(link)
        reader.sees("Blind read")
        assert reader.page.url == f"{url}/console"
        reader.press("1", "Enter")
        reader.sees("The model is out of its depth")
        reader.never_saw("not blind")
        reader.page.goto(re.search(r"http://\S+try\?key=\S+", output)[0])
        reader.sees("Drop a file here")
        assert reader.page.url == f"{url}/console#/try"
        row = Path(re.search(r"@(\S+case.json)", output)[1])
        reader.choose_file("c", row.name, row.read_bytes())
        reader.sees("Probabilities")
        expect(reader.page.get_by_role("row", name="mean radius")).to_be_visible()
