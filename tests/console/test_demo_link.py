import re
from pathlib import Path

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
        reader.page.get_by_role("link", name="Try").click()
        reader.sees("Drop a file here")
        row = Path(re.search(r"@(\S+case.json)", output)[1])
        reader.choose_file("c", row.name, row.read_bytes())
        reader.sees("Probabilities")
        reader.sees("mean radius")
