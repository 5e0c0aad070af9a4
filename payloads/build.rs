fn main() {
    // Cargo would not otherwise notice a new payload.
    println!("cargo::rerun-if-changed=catalogue");
    println!("cargo::rerun-if-changed=bare");
}
