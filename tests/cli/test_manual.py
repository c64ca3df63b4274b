"""The commands of the manual print what it shows. A line ``…`` stands for the rest."""

import re
import shlex
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "command-line.md"
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?")


def test_examples(run):
    page, n_commands = PAGE.read_text(encoding="utf-8"), 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language != "console":
            exec(block, {})
            continue
        for example in block.split("$ cmarkov ")[1:]:
            command, *shown = example.splitlines()
            printed = run(shlex.split(command)).splitlines()
            if shown[-1] == "…":
                shown, printed = shown[:-1], printed[: len(shown) - 1]
            # The figures depend on NumPy's random streams, and other tests check them.
            assert list(map(layout, printed)) == list(map(layout, shown))
            n_commands += 1
    assert n_commands == page.count("$ cmarkov ") > 0


def layout(line):
    return NUMBER.sub("0", line).split()
