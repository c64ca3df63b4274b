"""Writes docs/api.md from the docstrings in src/. With --check, fails if that page is out of date.

The public names are those in the `__all__` of the package and of each of its `_SUBMODULES`.
"""

import argparse
import ast
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "api.md"
FIRST_MODULES = ["hmm", "vhmm", "base", "inference"]
SEVERAL_NAMES = re.compile(r"^    \w+(, \w+)+:", re.MULTILINE)
INTRODUCTION = """\
# API reference

Built from the docstrings by `python scripts/build_api_reference.py`; edit those, not this page.
Names marked * can also be imported from `cmarkov` itself. Compiled code has its own
[Cython and C API](cython-api.md).
"""

Item = griffe.Object | griffe.Alias


def literal(package: griffe.Module, name: str) -> Any:
    return ast.literal_eval(str(package[name].value))


def public_names(package: griffe.Module) -> dict[str, dict[str, Item]]:
    """By module, each name once. The package lists only those that have no public module."""
    homes = literal(package, "_HOMES")
    found: dict[str, dict[str, Item]] = {"cmarkov": {}}
    for name in dict.fromkeys(FIRST_MODULES + sorted(literal(package, "_SUBMODULES"))):
        module = package[name]
        # Without `__all__`, a package exports what it imports from its own modules.
        own = [e for e, source in module.imports.items() if source.startswith(f"{module.path}.")]
        exports = map(str, module.exports or own)
        found[f"cmarkov.{name}"] = {e: module[e] for e in exports if e[0] != "_"}
    for name, home in sorted(homes.items()):
        if name not in found.get(f"cmarkov.{home}", {}):
            found["cmarkov"][name] = package[home][name]
    return {module: names for module, names in found.items() if names}


def anchor(heading: str) -> str:
    return "#" + heading.replace(".", "").lower()


def prose(text: str) -> str:
    """Doctest sessions and reStructuredText's double backticks, as Markdown."""
    text = re.sub(r"(?<!`)``(?!`)", "`", text)
    return re.sub(r"^ *>>> .*(?:\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)


def bullet(entry: griffe.DocstringElement) -> str:
    name = getattr(entry, "name", None) or entry.annotation
    return f"- `{str(name).replace(',', '`, `')}`: " + " ".join(prose(entry.description).split())


def paragraphs(docstring: griffe.Docstring | None) -> Iterator[str]:
    if not docstring:
        return
    # One entry may name several things, but after a space the parser would expect a type.
    text = re.sub(SEVERAL_NAMES, lambda names: names[0].replace(", ", ","), docstring.value)
    options = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}
    for section in griffe.Docstring(text).parse("google", **options):
        kind, value = section.kind.value, section.value
        if kind == "text":
            yield prose(value)
        elif kind == "admonition":
            yield f"{section.title}:\n\n{prose(value.description)}"
        elif kind == "examples":
            yield from (prose(text) for _, text in value)
        elif kind in ("returns", "yields"):
            parts = (str(part) for part in (value[0].annotation, value[0].description) if part)
            yield f"{kind.title()}: " + " ".join(prose(": ".join(parts)).split())
        else:
            yield f"{kind.capitalize()}:\n\n" + "\n".join(map(bullet, value))


def call(name: str, parameters: griffe.Parameters) -> str:
    kinds, parts, starred = griffe.ParameterKind, [], False
    for parameter in parameters:
        if parameter.name in ("self", "cls"):
            continue
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(parameter.kind, "")
        if parameter.kind is kinds.keyword_only and not starred:
            parts.append("*")
        starred |= parameter.kind in (kinds.keyword_only, kinds.var_positional)
        default = "" if stars or parameter.default is None else f"={parameter.default}"
        parts.append(stars + parameter.name + default)
    return f"{name}({', '.join(parts)})"


def docstring_of(owner: Item, name: str) -> griffe.Docstring | None:
    """A member's own docstring, or that of the member which it overrides."""
    members = (base.members[name] for base in [owner, *owner.mro()] if name in base.members)
    return next((member.docstring for member in members if member.docstring), None)


def public_members(owner: Item) -> dict[str, Item]:
    """Methods, properties, and attributes with a docstring of their own, in source order."""
    return {
        name: member
        for base in [*reversed(owner.mro()), owner]
        for name, member in base.members.items()
        if name[0] != "_" and (member.is_function or member.docstring or is_property(member))
    }


def is_property(member: Item) -> bool:
    return "property" in member.labels


def fields_of(owner: Item) -> list[str]:
    """The fields of a named tuple, in order."""
    if not any(str(base) == "NamedTuple" for base in owner.bases):
        return []
    return [name for name, m in owner.members.items() if m.is_attribute and not is_property(m)]


class Reference:
    def __init__(self, package: griffe.Module) -> None:
        self.package = package
        self.modules = public_names(package)
        self.top_level = set(literal(package, "_HOMES"))
        self.undocumented: list[str] = []
        self.items = {
            f"{module}.{name}": item
            for module, names in self.modules.items()
            for name, item in names.items()
        }
        # A member that classes share is described once: under a base class, or where it is first.
        classes = [(path, item) for path, item in self.items.items() if item.is_class]
        self.described_under: dict[str, str] = {}
        for path, item in sorted(classes, key=lambda pair: ".base." not in pair[0]):
            for member in public_members(item).values():
                self.described_under.setdefault(member.canonical_path, path)

    def link(self, path: str) -> str:
        """GitHub numbers the anchors of headings that differ only in case."""
        earlier = [other for other in self.items if other.lower() == path.lower()].index(path)
        return f"[`{path.rpartition('.')[2]}`]({anchor(path)}{f'-{earlier}' if earlier else ''})"

    def describe(self, path: str, docstring: griffe.Docstring | None) -> Iterator[str]:
        if not docstring:
            self.undocumented.append(path)
        return paragraphs(docstring)

    def members(self, path: str, owner: Item) -> Iterator[str]:
        shared: dict[str, list[str]] = {}
        for name, member in public_members(owner).items():
            if (home := self.described_under[member.canonical_path]) != path:
                shared.setdefault(home, []).append(f"`{name}`")
                continue
            prefix = f"{owner.name}." if member.labels & {"classmethod", "staticmethod"} else "."
            usage = call(name, member.parameters) if member.is_function else name
            text = "\n\n".join(self.describe(f"{path}.{name}", docstring_of(owner, name)))
            yield f"- **`{prefix}{usage}`**" + "\n\n" * bool(text) + textwrap.indent(text, "  ")
        for home, names in shared.items():
            yield f"As in {self.link(home)}: {', '.join(names)}."

    def entry(self, path: str, item: Item) -> Iterator[str]:
        name = path.rpartition(".")[2]
        yield f"### `{path}`"
        if item.is_attribute:
            yield f"`{name} = {item.value}`"
            yield from paragraphs(item.docstring)
            return
        if item.is_class and (fields := fields_of(item)):
            yield f"A named tuple of {', '.join(f'`{field}`' for field in fields)}."
        elif item.is_function or item.parameters:
            usage = textwrap.fill(call(name, item.parameters), 100, subsequent_indent="    ")
            yield f"```\n{usage}\n```"
        yield from self.describe(path, item.docstring)
        if item.is_class:
            yield from self.members(path, item)

    def page(self) -> Iterator[str]:
        yield INTRODUCTION
        rows = ["| Module | Names |", "|---|---|"]
        for module, names in self.modules.items():
            links = (self.link(f"{module}.{n}") + r"\*" * (n in self.top_level) for n in names)
            rows.append(f"| [`{module}`]({anchor(module)}) | {', '.join(links)} |")
        yield "\n".join(rows)
        for module, names in self.modules.items():
            yield f"## `{module}`"
            yield from paragraphs(self.package.modules_collection[module].docstring)
            for name, item in names.items():
                yield from self.entry(f"{module}.{name}", item)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    reference = Reference(
        griffe.load("cmarkov", search_paths=[ROOT / "src"], allow_inspection=False)
    )
    text = "\n\n".join(part.strip("\n") for part in reference.page()) + "\n"
    if not check:
        PAGE.write_text(text, encoding="utf-8", newline="\n")
    elif PAGE.read_text(encoding="utf-8") != text:
        sys.exit("docs/api.md is out of date: run python scripts/build_api_reference.py")
    if reference.undocumented:
        sys.exit("public names without a docstring:\n  " + "\n  ".join(reference.undocumented))


if __name__ == "__main__":
    main()
