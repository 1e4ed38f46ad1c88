//! Compiles the bindings that tch lacks, against the libtorch that tch uses.

fn main() {
    let files = ["autograd/node.cpp", "cuda/bindings.cpp", "script/bindings.cpp"];
    for file in files.into_iter().chain(["attempt.h"]) {
        println!("cargo::rerun-if-changed={file}");
    }
    let lib = std::env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names its library folder");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .warnings(false)
        .define("GLOG_USE_GLOG_EXPORT", None)
        .include(format!("{lib}/../include"))
        .files(files)
        .compile("towerctl_bindings");
}
