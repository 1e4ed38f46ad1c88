//! Links libtorch into `towerctl-train`, and into nothing else.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    println!("cargo::rerun-if-env-changed=TOWERCTL_WHEEL");
    let libtorch = match env::var_os("TOWERCTL_WHEEL") {
        Some(_) => where_pip_puts_torch(),
        None => env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names its library folder"),
    };
    // No symbol of libtorch_cuda is named in our code, so by default the linker drops it and a
    // GPU box would train on its CPU. libtorch.so pulls it in.
    for argument in [&format!("-Wl,-rpath,{libtorch}"), "-Wl,--no-as-needed", "-ltorch"] {
        println!("cargo::rustc-link-arg-bin=towerctl-train={argument}");
    }
}

/// Seen from the `bin` folder of an environment, for each Python that torch 2.11 supports.
fn where_pip_puts_torch() -> String {
    let layouts = [("lib", "site"), ("lib64", "site"), ("lib", "dist")];
    let folders = (10..=14).flat_map(|minor| {
        layouts.map(|(lib, kind)| {
            format!("$ORIGIN/../{lib}/python3.{minor}/{kind}-packages/torch/lib")
        })
    });
    folders.collect::<Vec<_>>().join(":")
}
