"""Shows, on small crates, which changes the listing lets pass and which it calls a break."""

import json
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

from . import comparison, surface
from .config import ROOT
from .process import output
from .rustdoc import JSON_FLAGS, Crate, Docs

RELEASED = """
pub mod shop {
    #[derive(Clone)]
    pub struct Cart { pub total: u32, pub till: crate::back::Till }
    impl Cart {
        pub async fn add<T: Into<u32>>(&mut self, price: T) -> Option<&Self> { None }
    }
    pub enum Size { Small, Large }
    pub enum Step { Read { path: String }, Wait }
    pub struct Form { pub name: String }
    pub type Prices = Vec<u32>;
    pub fn sum(prices: Prices) {}
    pub const LIMIT: u8 = 1;
    pub trait Pay { fn pay(&self); }
}
mod back {
    pub struct Till(u8);
    impl std::ops::Deref for Till { type Target = Drawer; fn deref(&self) -> &Drawer { &Drawer } }
    pub struct Drawer;
    impl Drawer { pub fn open(&self) {} }
}
"""

# The same surface: moved, renamed behind re-exports, spelled otherwise, and with additions.
REARRANGED = """
pub use inner::store as shop;
pub use back::Till;
mod inner {
    pub mod store {
        pub use super::{cart::Basket as Cart, rest::*};
    }
    pub mod cart {
        #[derive(Clone)]
        pub struct Basket { pub till: crate::back::Till, pub total: Cents }
        type Cents = u32;
    }
    mod rest {
        pub enum Size { Small, Large }
        pub enum Step { Read { path: String, limit: u8 }, Write, Wait }
        pub struct Form { pub name: String, pub age: u8 }
        pub type Prices = Vec<u32>;
        pub fn sum(all: Vec<u32>) {}
        pub const LIMIT: u8 = 2;
        pub trait Pay { fn pay(&self); fn tip(&self) {} }
    }
}
mod elsewhere {
    use crate::inner::cart::Basket;
    impl Basket {
        pub async fn add<P>(&mut self, cost: P) -> Option<&Basket> where P: Into<u32> { None }
        pub(crate) fn empty(&self) {}
    }
}
pub use inner::cart::Basket;
mod back {
    pub struct Till { drawers: u8 }
    impl std::ops::Deref for Till { type Target = Drawer; fn deref(&self) -> &Drawer { &Drawer } }
    pub struct Drawer;
    impl Drawer { pub fn open(&self) {} }
}
"""

FORMAT_TYPES = {"demo::shop::Step", "demo::shop::Form"}

# The text to replace in RELEASED, its replacement, and the start of a fact that is then lost.
BREAKS = [
    ("pub fn sum", "pub(crate) fn sum", "demo::shop::sum: fn(Vec<u32>)"),
    ("= Vec<u32>", "= Vec<u64>", "demo::shop::sum: fn(Vec<u32>)"),
    ("pub async fn", "pub fn", "demo::shop::Cart::add: async fn"),
    ("&mut self", "this: &mut Self", "demo::shop::Cart::add: async fn<T1>(&mut self"),
    ("Into<u32>", "Into<u32> + Copy", "demo::shop::Cart::add: async fn"),
    ("LIMIT: u8", "LIMIT: u16", "demo::shop::LIMIT: const u8"),
    ("total: u32", "total: u64", "demo::shop::Cart.total: u32"),
    ("total: u32", "total: u32, tax: u32", "demo::shop::Cart: fields {till, total}"),
    ("pub name: String", "", "demo::shop::Form.name: String"),
    ("Small, Large", "Small, Large, Huge", "demo::shop::Size: variants Small, Large"),
    ("Small, Large", "Large, Small", "demo::shop::Size: variants Small, Large"),
    ("pub enum Size", "#[non_exhaustive] pub enum Size", "demo::shop::Size: variants"),
    (", Wait", "", "demo::shop::Step: variants Read, Wait"),
    ("Read { path: String }, Wait", "Wait, Read { path: String }", "demo::shop::Step: variants"),
    ("#[derive(Clone)]", "", "demo::shop::Cart: impl std::clone::Clone"),
    ("Till(u8)", "Till(std::cell::Cell<u8>)", "demo::shop::Cart: impl Sync"),
    ("fn pay(&self);", "fn pay(&self); fn tip(&self);", "demo::shop::Pay: requires {pay}"),
    ("Drawer", "Safe", "demo::_::Till: impl std::ops::Deref with Target"),
    ("pub fn open", "fn open", "demo::_::Drawer::open: fn(&self)"),
]


def document(sources: list[str]) -> list[Docs]:
    """Each source as if it were a crate `demo`. Rustdoc is slow to start, so it reads all at once."""
    modules = []
    for index, source in enumerate(sources):
        source = source.replace("crate::", f"crate::source{index}::demo::")
        modules.append(f"pub mod source{index} {{ pub mod demo {{ {source} }} }}")

    with TemporaryDirectory() as out:
        Path(out, "all.rs").write_text("\n".join(modules))
        command = ["rustdoc", f"{out}/all.rs", "--edition=2024", *JSON_FLAGS, "--out-dir", out]
        output(command, ROOT, {"RUSTC_BOOTSTRAP": "1"})
        whole = json.loads(Path(out, "all.json").read_bytes())

    ids = {"::".join(summary["path"]): int(id) for id, summary in whole["paths"].items()}
    roots = [ids[f"all::source{index}::demo"] for index in range(len(sources))]
    return [Docs([Crate(whole | {"root": root})]) for root in roots]


class Listing(unittest.TestCase):
    released: list[str]

    @classmethod
    def setUpClass(cls) -> None:
        [docs] = document([RELEASED])
        cls.released = surface.facts(docs, [])

    def test_moving_and_adding_break_nothing_and_additions_are_seen(self) -> None:
        [docs] = document([REARRANGED])
        current = surface.facts(docs, self.released)
        self.assertEqual(comparison.breaks(self.released, current, FORMAT_TYPES), [])

        added = comparison.additions(self.released, current)
        self.assertIn("demo::Basket: another path to demo::shop::Cart", added)
        self.assertIn("demo::shop::Form.age: u8", added)
        self.assertNotIn("empty", "".join(added))

    def test_each_kind_of_break_is_named(self) -> None:
        sources = [RELEASED.replace(old, new) for old, new, _ in BREAKS]
        unchanged, *broken = document([RELEASED, *sources])
        self.assertEqual(surface.facts(unchanged, self.released), self.released)

        for docs, (old, new, lost) in zip(broken, BREAKS):
            with self.subTest(old=old, new=new):
                current = surface.facts(docs, self.released)
                found = comparison.breaks(self.released, current, FORMAT_TYPES)
                self.assertIn(f"lost {lost}", "\n".join(found))
