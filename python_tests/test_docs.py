"""The manual's examples run, and its links resolve."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT

from ptrnet_fast import cli

PAGES = {
    str(page.relative_to(ROOT)): page.read_text()
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
COMMANDS = {
    page: re.findall(r"^ptrnet-fast (?!solve FILE)(.*)", text.replace("\\\n", ""), re.MULTILINE)
    for page, text in PAGES.items()
}


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```python" in text])
def test_manual_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL))
    namespace = {}
    exec(compile(code, page, "exec"), namespace)
    assert "pf" in namespace


@pytest.mark.parametrize("page", [page for page, lines in COMMANDS.items() if lines])
def test_manual_commands_run_or_parse(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("stops.csv").write_text("x,y\n0,0\n0,1\n2,1\n")
    for line in COMMANDS[page]:
        arguments = shlex.split(line, comments=True)
        if arguments[0] in ("train", "evaluate"):
            assert cli.make_parser().parse_args(arguments).command == arguments[0]
        else:
            assert cli.main(arguments) == 0


@pytest.mark.parametrize("page", PAGES)
def test_manual_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
