//! Links libtorch into `towerctl-train`, and into nothing else.

fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    let libtorch =
        std::env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names its library folder");
    // No symbol of libtorch_cuda is named in our code, so by default the linker drops it and a
    // GPU box would train on its CPU. libtorch.so pulls it in.
    for argument in [&format!("-Wl,-rpath,{libtorch}"), "-Wl,--no-as-needed", "-ltorch"] {
        println!("cargo::rustc-link-arg-bin=towerctl-train={argument}");
    }
}
