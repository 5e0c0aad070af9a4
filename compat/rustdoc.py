"""Reads rustdoc's JSON: which item an id stands for, and by which paths a caller can name it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .process import CannotCheck

# A node of rustdoc's JSON. The crate `rustdoc-types` describes each kind.
Node = Any

# That of Rust 1.95.
FORMAT_VERSION = 57

# Private items too, since a public signature can name a type or an alias from a private module.
JSON_FLAGS = [
    "-Zunstable-options",
    "--output-format=json",
    "--document-private-items",
    "--document-hidden-items",
]

# Rust keeps these names apart from those of types and modules, so both can share a path.
VALUE_KINDS = {"function", "constant", "static"}


def tagged(node: Node) -> tuple[str, Node]:
    """The variant and the content of one of the JSON's enums."""
    if isinstance(node, str):
        return node, None
    [(tag, content)] = node.items()
    return tag, content


class Crate:
    def __init__(self, document: Node) -> None:
        if document["format_version"] != FORMAT_VERSION:
            raise CannotCheck(
                f"rustdoc wrote version {document['format_version']} of its JSON, and "
                f"compat/rustdoc.py reads version {FORMAT_VERSION}; see what has changed, and raise it"
            )
        index = document["index"].values()
        self.nodes: dict[int, Node] = {node["id"]: node for node in index if node["crate_id"] == 0}
        self.summaries: dict[int, Node] = {int(id): node for id, node in document["paths"].items()}
        self.root = Item(self, document["root"])

    def items(self) -> Iterator["Item"]:
        return (Item(self, id) for id in self.nodes)


@dataclass(frozen=True)
class Item:
    """Something that one of the documented crates defines."""

    crate: Crate
    id: int

    @property
    def node(self) -> Node:
        return self.crate.nodes[self.id]

    @property
    def name(self) -> str:
        return str(self.node["name"])

    @property
    def kind(self) -> str:
        return tagged(self.node["inner"])[0]

    @property
    def inner(self) -> Node:
        return tagged(self.node["inner"])[1]

    @property
    def is_public(self) -> bool:
        return bool(self.node["visibility"] == "public")

    @property
    def is_exhaustive(self) -> bool:
        return "non_exhaustive" not in self.node["attrs"]

    def children(self, ids: list[int]) -> list["Item"]:
        return [Item(self.crate, id) for id in ids if id in self.crate.nodes]


@dataclass(frozen=True)
class Foreign:
    """Something that a dependency or the standard library defines, at `path`."""

    path: tuple[str, ...]
    kind: str


@dataclass(frozen=True)
class Export:
    name: str
    target: Item | Foreign

    @property
    def slot(self) -> tuple[str, bool]:
        """Two exports of a module clash if this is equal."""
        return self.name, self.target.kind in VALUE_KINDS


class Docs:
    """Several crates, which may name each other's items."""

    def __init__(self, crates: list[Crate]) -> None:
        self.crates = crates
        self._by_definition = {
            Foreign(tuple(summary["path"]), summary["kind"]): Item(crate, id)
            for crate in crates
            for id, summary in crate.summaries.items()
            if id in crate.nodes
        }

    def find(self, crate: Crate, id: int) -> Item | Foreign:
        """What `id` means in the JSON of `crate`."""
        if id in crate.nodes:
            return Item(crate, id)
        summary = crate.summaries[id]
        foreign = Foreign(tuple(summary["path"]), summary["kind"])
        return self._by_definition.get(foreign, foreign)

    def public_paths(self) -> dict[Item | Foreign, list[str]]:
        """Every path by which another crate can name each item."""
        paths: dict[Item | Foreign, list[str]] = {}

        def visit(target: Item | Foreign, path: str, above: list[Item]) -> None:
            paths.setdefault(target, []).append(path)
            # A module can re-export one of its own ancestors.
            if isinstance(target, Item) and target.kind == "module" and target not in above:
                for export in self._exports(target, []):
                    visit(export.target, f"{path}::{export.name}", [*above, target])

        for crate in self.crates:
            visit(crate.root, crate.root.name, [])
        return paths

    def _exports(self, scope: Item, globbing: list[Item]) -> list[Export]:
        """The public names in a module or an enum. `globbing` ends a circle of globs."""
        if scope.kind == "enum":
            return [Export(item.name, item) for item in scope.children(scope.inner["variants"])]

        named = []
        globbed = []
        hidden = set()
        for item in scope.children(scope.inner["items"]):
            export = self._export(item)
            if export is None:
                continue
            if item.kind == "use" and item.inner["is_glob"]:
                source = export.target
                if item.is_public and isinstance(source, Foreign):
                    named.append(Export("*", source))
                elif item.is_public and isinstance(source, Item) and source not in globbing:
                    globbed += self._exports(source, [*globbing, scope])
                continue

            # Even a private name hides the same name from a glob.
            hidden.add(export.slot)
            if item.is_public:
                named.append(export)
        return named + [export for export in globbed if export.slot not in hidden]

    def _export(self, item: Item) -> Export | None:
        """The name that an item of a module binds, if any."""
        if item.kind != "use":
            return None if item.kind == "impl" else Export(item.name, item)
        if item.inner["id"] is None:
            return None
        return Export(item.inner["name"], self.find(item.crate, item.inner["id"]))
