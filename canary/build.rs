//! A case starts this program a dozen times, as the node, the CLI and the probe. At a fixed address it needs no
//! relocation, which is most of a start. `fleet-node` itself keeps its random addresses.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name, value| std::env::var(name).is_ok_and(|found| found == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
