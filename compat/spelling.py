"""Writes types and signatures so that two ways of saying the same thing come out the same.

Aliases and `Self` are expanded, generic parameters are named by position, bounds are gathered and
sorted, and parameter names are left out.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .process import CannotCheck
from .rustdoc import Crate, Docs, Foreign, Item, Node, tagged

STANDARD_CRATES = {"std", "core", "alloc"}
PRELUDE = {
    "std::boxed::Box",
    "std::marker::Send",
    "std::marker::Sync",
    "std::option::Option",
    "std::result::Result",
    "std::string::String",
    "std::vec::Vec",
}


def foreign_name(item: Foreign) -> str:
    """Leaves out the inner modules, which are mostly private and change between versions."""
    crate, *modules = item.path[:-1] or item.path
    if crate not in STANDARD_CRATES:
        return f"{crate}::{item.path[-1]}"
    name = "::".join(["std", *modules[:1], item.path[-1]])
    return item.path[-1] if name in PRELUDE else name


@dataclass(frozen=True)
class Speller:
    docs: Docs
    crate: Crate
    name_of: Callable[[Item], str]
    # What `Self` and each generic parameter in scope are written as.
    scope: dict[str, str] = field(default_factory=dict)
    # The documented crates' types and traits that it has written so far, in order.
    mentioned: list[Item] = field(default_factory=list)

    def within(self, generics: Node) -> "Speller":
        """A speller for the inside of an item that declares `generics`."""
        scope = dict(self.scope)
        for parameter in declared(generics):
            prefix = "'l" if parameter["name"].startswith("'") else "T"
            taken = sum(name.startswith(prefix) for name in scope.values())
            scope[parameter["name"]] = f"{prefix}{taken + 1}"
        return replace(self, scope=scope)

    def with_self(self, spelled: str) -> "Speller":
        return replace(self, scope=self.scope | {"Self": spelled})

    def parameters(self, generics: Node) -> str:
        """Such as `<'l1, T1>`."""
        spelled = []
        for parameter in declared(generics):
            kind, details = tagged(parameter["kind"])
            name = self.scope[parameter["name"]]
            if kind == "const":
                name = f"const {name}: {self.type(details['type'])}"
            elif kind == "type" and details["default"]:
                name = f"{name} = {self.type(details['default'])}"
            spelled.append(name)
        return angled(spelled)

    def where(self, generics: Node) -> str:
        """Every bound, whether it was written beside its parameter or in a `where` clause."""
        clauses = set()
        for parameter in declared(generics):
            _, details = tagged(parameter["kind"])
            name = self.scope[parameter["name"]]
            clauses |= {f"{name}: {self._bound(bound)}" for bound in details.get("bounds", [])}
            clauses |= {f"{name}: {self._named(other)}" for other in details.get("outlives", [])}

        for predicate in generics["where_predicates"]:
            kind, details = tagged(predicate)
            if kind == "lifetime_predicate":
                name = self._named(details["lifetime"])
                clauses |= {f"{name}: {self._named(other)}" for other in details["outlives"]}
            else:
                name = self.type(details["type"])
                clauses |= {f"{name}: {self._bound(bound)}" for bound in details["bounds"]}
        return f" where {', '.join(sorted(clauses))}" if clauses else ""

    def function(self, function: Node) -> str:
        generics = function.get("generics") or {"params": [], "where_predicates": []}
        inside = self.within(generics)
        header = function["header"]
        signature = function["sig"]

        words = [word for word in ("async", "unsafe") if header[f"is_{word}"]]
        if header["abi"] != "Rust":
            words.append(f"extern {tagged(header['abi'])[0]}")
        inputs = ", ".join(inside._input(name, type) for name, type in signature["inputs"])
        words.append(f"fn{inside.parameters(generics)}({inputs})")
        return " ".join(words) + inside._output(signature["output"]) + inside.where(generics)

    def type(self, node: Node) -> str:
        kind, inner = tagged(node)
        match kind:
            case "resolved_path":
                return self.path(inner)
            case "generic":
                return self._named(inner)
            case "primitive":
                return "!" if inner == "never" else str(inner)
            case "tuple":
                parts = [self.type(part) for part in inner]
                return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {self._named(inner['len'])}]"
            case "borrowed_ref":
                lifetime = self._named(inner["lifetime"] or "'_")
                prefix = "&" if lifetime == "'_" else f"&{lifetime} "
                return prefix + ("mut " if inner["is_mutable"] else "") + self.type(inner["type"])
            case "raw_pointer":
                return ("*mut " if inner["is_mutable"] else "*const ") + self.type(inner["type"])
            case "function_pointer":
                return self.function(inner)
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                bounds = sorted(self.path(bound["trait"]) for bound in inner["traits"])
                if inner["lifetime"]:
                    bounds.append(self._named(inner["lifetime"]))
                return f"dyn {' + '.join(bounds)}"
            case "qualified_path":
                arguments = self._arguments(inner["args"])
                return f"<{self.type(inner['self_type'])}>::{inner['name']}{arguments}"
        raise CannotCheck(f"compat/spelling.py cannot write a type of the kind `{kind}`")

    def path(self, node: Node) -> str:
        target = self.docs.find(self.crate, node["id"])
        if isinstance(target, Foreign):
            return foreign_name(target) + self._arguments(node["args"])
        if target.kind == "type_alias":
            return self._expand(target, node["args"])
        self.mentioned.append(target)
        return self.name_of(target) + self._arguments(node["args"])

    def bounds(self, bounds: list[Node]) -> str:
        return " + ".join(sorted(self._bound(bound) for bound in bounds))

    def _named(self, name: str) -> str:
        return self.scope.get(name, name)

    def _input(self, name: str, type: Node) -> str:
        spelled = self.type(type)
        if name != "self":
            return spelled
        # A receiver is part of the signature: it decides whether `value.method()` compiles.
        receiver = spelled.replace(self._named("Self"), "self")
        return receiver if receiver.endswith("self") else f"self: {spelled}"

    def _output(self, type: Node) -> str:
        spelled = self.type(type) if type else "()"
        return "" if spelled == "()" else f" -> {spelled}"

    def _bound(self, bound: Node) -> str:
        kind, inner = tagged(bound)
        if kind == "outlives":
            return self._named(inner)
        if kind == "use":
            return f"use<{', '.join(self._named(tagged(captured)[1]) for captured in inner)}>"
        return ("?" if inner["modifier"] == "maybe" else "") + self.path(inner["trait"])

    def _arguments(self, arguments: Node) -> str:
        if not arguments:
            return ""
        kind, inner = tagged(arguments)
        if kind == "parenthesized":
            inputs = ", ".join(self.type(type) for type in inner["inputs"])
            return f"({inputs}){self._output(inner['output'])}"

        given = [self._argument(argument) for argument in inner["args"]]
        constraints = sorted(self._constraint(constraint) for constraint in inner["constraints"])
        return angled([argument for argument in given if argument != "'_"] + constraints)

    def _argument(self, argument: Node) -> str:
        kind, inner = tagged(argument)
        if kind == "type":
            return self.type(inner)
        return self._named(inner if kind == "lifetime" else inner["expr"])

    def _constraint(self, constraint: Node) -> str:
        kind, inner = tagged(constraint["binding"])
        if kind == "equality":
            return f"{constraint['name']} = {self._argument(inner)}"
        return f"{constraint['name']}: {self.bounds(inner)}"

    def _expand(self, alias: Item, arguments: Node) -> str:
        given = tagged(arguments)[1]["args"] if arguments else []
        lifetimes = [self._argument(argument) for argument in given if "lifetime" in argument]
        others = [self._argument(argument) for argument in given if "lifetime" not in argument]

        inside = replace(self, crate=alias.crate, scope={})
        for parameter in alias.inner["generics"]["params"]:
            kind, details = tagged(parameter["kind"])
            if kind == "lifetime":
                value = lifetimes.pop(0) if lifetimes else "'_"
            elif others:
                value = others.pop(0)
            else:
                value = inside.type(details["default"]) if kind == "type" else details["default"]
            inside.scope[parameter["name"]] = value
        return inside.type(alias.inner["type"])


def declared(generics: Node) -> list[Node]:
    """The parameters that the source names. Rustdoc makes up one more for each `impl Trait`."""
    parameters = generics["params"]
    return [node for node in parameters if not tagged(node["kind"])[1].get("is_synthetic")]


def angled(parts: list[str]) -> str:
    return f"<{', '.join(parts)}>" if parts else ""
