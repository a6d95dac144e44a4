"""The wheel's contents, and the manual's links."""

import configparser
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_setup_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("lstm_toolkit/**/*.py")}
    assert set(setup["options"]["packages"].split()) == folders | {"lstm_toolkit.recipes"}


def test_links_lead_somewhere():
    links = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\(([\w./]+)[)#]", page.read_text("utf-8"))
    ]
    assert links and not [link for link in links if not link.exists()]
