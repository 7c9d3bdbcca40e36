//! Links the static binary with `cold.ld`, which keeps code that seldom runs out of resident memory.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=cold.ld");
    let setting = |name| env::var(name).unwrap_or_default();
    // The list is made for the image's build. Others may use a linker that reads no scripts.
    if setting("TARGET") == "x86_64-unknown-linux-gnu"
        && setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
    {
        let directory = setting("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-arg-bins=-T{directory}/cold.ld");
    }
}
