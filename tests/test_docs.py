"""The code in the manual and the examples runs as a reader would run it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
RUN_STDIN = "import sys; exec(compile(sys.stdin.buffer.read(), sys.argv.pop(), 'exec'))"


def code_of(page):
    """The page's Python blocks, on the lines they have there, so that tracebacks point to them."""
    lines = []
    for block in BLOCK.finditer(page):
        lines += [""] * (page.count("\n", 0, block.start(2)) - len(lines))
        lines += [line.removeprefix(block[1]) for line in block[2].splitlines()]
    return "\n".join(lines)


def run_python(arguments, folder, code=""):
    result = subprocess.run(
        [sys.executable, *arguments],
        input=code,
        cwd=folder,
        env={**os.environ, "MPLBACKEND": "Agg", "PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr


PAGES = {
    page.relative_to(ROOT).as_posix(): code
    for page in sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
    if (code := code_of(page.read_text(encoding="utf-8")))
}


@pytest.mark.parametrize("page", PAGES)
def test_page_runs(page, tmp_path):
    run_python(["-c", RUN_STDIN, ROOT / page], tmp_path, PAGES[page])


@pytest.mark.parametrize("example", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_example_runs(example, tmp_path):
    run_python([ROOT / "examples" / example], tmp_path)


def test_blocks_share_a_namespace_and_a_failure_names_its_line(tmp_path):
    page = "```python\nx = 0\n```\n```sh\nls\n```\n- item\n  ```python\n  1 / x\n  ```\n"
    with pytest.raises(AssertionError, match=r'(?s)"page\.md", line 9.*ZeroDivisionError'):
        run_python(["-c", RUN_STDIN, "page.md"], tmp_path, code_of(page))
