"""Lists what other crates can rely on, as lines of the form `subject: statement`.

No line says where something is defined, so moving an item changes none.
"""

from .process import CannotCheck
from .rustdoc import Docs, Foreign, Item, Node, tagged
from .spelling import Speller, foreign_name

TYPE_KINDS = ("struct", "enum", "union", "trait")

# Of the traits that the compiler implements by itself, those that callers lean on.
AUTO_TRAITS = {"Send", "Sync"}

# Derives add these, and stable code cannot name them.
INTERNAL_TRAITS = {"std::marker::StructuralPartialEq", "std::clone::TrivialClone"}


def facts(docs: Docs, released: list[str]) -> list[str]:
    """The sorted listing. A type keeps the name that it has in `released`, if it still can."""
    return sorted(Surface(docs, released).describe(), key=lambda fact: fact.split(": ", 1))


def type_names(listing: list[str]) -> set[str]:
    """The names under which a listing describes its types and traits."""
    names = set()
    for fact in listing:
        subject, statement = fact.split(": ", 1)
        if statement.startswith(TYPE_KINDS):
            names.add(subject)
    return names


class Surface:
    def __init__(self, docs: Docs, released: list[str]) -> None:
        self.docs = docs
        self.paths = docs.public_paths()
        self.released_names = type_names(released)
        self.unexported_names = {
            unexported_name(item)
            for crate in docs.crates
            for item in crate.items()
            if item.kind in TYPE_KINDS and item.is_public and item not in self.paths
        }
        self.facts: set[str] = set()
        # The types and traits that the facts mention. Their members are facts too.
        self.reached: list[Item] = []

    def describe(self) -> set[str]:
        for target, paths in self.paths.items():
            for path in paths:
                self._export(target, path)

        # A method can return a type that nothing else mentions, and that type has methods too.
        impls = [item for crate in self.docs.crates for item in crate.items() if is_own_impl(item)]
        described: dict[str, Item] = {}
        while new := set(self.reached) - set(described.values()):
            for item in new:
                name = self._name(item)
                if described.setdefault(name, item) != item:
                    raise CannotCheck(f"callers can reach two types that are both listed as {name}")
                self._type(item, name)
            reached = set(described.values())
            impls = [impl for impl in impls if not self._impl(impl, reached)]
        return self.facts

    def _name(self, item: Item) -> str:
        bare = unexported_name(item)
        paths = sorted(self.paths.get(item, []), key=lambda path: (path.count("::"), path))
        for path in paths:
            if path in self.released_names:
                return path
        is_newly_exported = bare in self.released_names and bare not in self.unexported_names
        return bare if is_newly_exported or not paths else paths[0]

    def _speller(self, item: Item) -> Speller:
        return Speller(self.docs, item.crate, self._name, mentioned=self.reached)

    def _add(self, subject: str, statement: str) -> None:
        self.facts.add(f"{subject}: {statement}")

    def _export(self, target: Item | Foreign, path: str) -> None:
        if isinstance(target, Foreign):
            self._add(path, f"another path to {foreign_name(target)}")
        elif target.kind in TYPE_KINDS:
            self.reached.append(target)
            if path != self._name(target):
                self._add(path, f"another path to {self._name(target)}")
        else:
            self._member(target, path, self._speller(target))

    def _member(self, item: Item, subject: str, speller: Speller, context: str = "") -> None:
        """An item of a module, an impl or a trait that has no members of its own."""
        inner = item.inner
        match item.kind:
            case "function":
                statement = speller.function(inner)
                # A line of its own, since a function may become `const` but not stop being so.
                if inner["header"]["is_const"]:
                    self._add(subject, "callable in a constant")
            case "constant" | "assoc_const" | "static":
                keyword = "static" if item.kind == "static" else "const"
                mutable = " mut" if inner.get("is_mutable") else ""
                spelled = speller.type(inner["type"]).replace("&'static ", "&")
                statement = f"{keyword}{mutable} {spelled}"
            case "type_alias":
                inside = speller.within(inner["generics"])
                statement = f"type{inside.parameters(inner['generics'])} = {inside.type(inner['type'])}"
            case "assoc_type":
                statement = f"type {speller.within(inner['generics']).bounds(inner['bounds'])}".strip()
            case kind:
                statement = kind
        self._add(subject, statement + context)

    def _type(self, item: Item, name: str) -> None:
        generics = item.inner["generics"]
        speller = self._speller(item).within(generics)
        parameters = speller.parameters(generics)
        if item.kind != "trait":
            speller = speller.with_self(name + parameters)
        self._add(name, item.kind + parameters + speller.where(generics))

        if item.kind == "struct":
            self._fields(item, name, speller)
        elif item.kind == "enum":
            self._variants(item, name, speller)
        elif item.kind == "trait":
            self._trait(item, name, speller)
        else:
            raise CannotCheck(f"compat/surface.py cannot list the {item.kind} {name}")

    def _fields(self, item: Item, name: str, speller: Speller) -> None:
        """Those of a struct or a variant."""
        shape, content = tagged(item.inner["kind"])
        ids = (content if shape == "tuple" else content["fields"]) if content else []
        fields = [field for field in item.children(ids) if field.is_public or item.kind == "variant"]
        for field in fields:
            self._add(f"{name}.{field.name}", speller.type(field.inner))

        # Callers can build it, and match it without `..`, so one more field would break them.
        if len(fields) == len(ids) and item.is_exhaustive:
            names = ", ".join(sorted(field.name for field in fields))
            if content is None:
                self._add(name, "fields none")
            else:
                self._add(name, f"fields ({names})" if shape == "tuple" else f"fields {{{names}}}")

    def _variants(self, item: Item, name: str, speller: Speller) -> None:
        variants = item.children(item.inner["variants"])
        names = [variant.name for variant in variants] + ([] if item.is_exhaustive else [".."])
        self._add(name, f"variants {', '.join(names)}")
        for variant in variants:
            subject = f"{name}::{variant.name}"
            self._fields(variant, subject, speller)
            if discriminant := variant.inner["discriminant"]:
                self._add(subject, f"discriminant {discriminant['value']}")

    def _trait(self, item: Item, name: str, speller: Speller) -> None:
        members = item.children(item.inner["items"])
        for member in members:
            self._member(member, f"{name}::{member.name}", speller)

        required = sorted(member.name for member in members if not has_default(member))
        self._add(name, f"requires {{{', '.join(required)}}}")
        self._add(name, f"extends {{{speller.bounds(item.inner['bounds'])}}}")
        if item.inner["is_dyn_compatible"]:
            self._add(name, "usable with dyn")

    def _impl(self, impl: Item, reached: set[Item]) -> bool:
        """Describes an impl, unless it is about something that callers cannot reach so far."""
        inner = impl.inner
        generics = inner["generics"]
        header = Speller(self.docs, impl.crate, self._name).within(generics)
        implementer = header.type(inner["for"])
        header = header.with_self(implementer)
        trait = header.path(inner["trait"]) if inner["trait"] else None
        if not header.mentioned or not reached.issuperset(header.mentioned):
            return False

        subject = self._name(header.mentioned[0])
        speller = self._speller(impl).within(generics).with_self(implementer)
        members = impl.children(inner["items"])
        if trait is None:
            is_plain = implementer == subject and not speller.where(generics)
            context = "" if is_plain else f", on {implementer}{speller.where(generics)}"
            for member in members:
                if member.is_public:
                    self._member(member, f"{subject}::{member.name}", speller, context)
        elif is_promise(trait, inner):
            statement = f"impl {trait}" + ("" if implementer == subject else f" for {implementer}")
            self._add(subject, statement + speller.where(generics))
            for member in members:
                if member.kind == "assoc_type":
                    spelled = speller.within(member.inner["generics"]).type(member.inner["type"])
                    self._add(subject, f"{statement} with {member.name} = {spelled}")
        return True


def unexported_name(item: Item) -> str:
    """For a type that has no public path, and that callers reach through a field or a signature."""
    return f"{item.crate.root.name}::_::{item.name}"


def is_own_impl(item: Item) -> bool:
    """Rustdoc also repeats, under each type, every blanket impl that applies to it."""
    return item.kind == "impl" and item.inner["blanket_impl"] is None


def is_promise(trait: str, impl: Node) -> bool:
    if impl["is_negative"] or trait in INTERNAL_TRAITS:
        return False
    return trait in AUTO_TRAITS or not impl["is_synthetic"]


def has_default(member: Item) -> bool:
    key = {"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[member.kind]
    return bool(member.inner[key])
