fn main() {
    // Cargo would not otherwise notice a new case.
    println!("cargo::rerun-if-changed=cases");
}
