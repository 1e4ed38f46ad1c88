//! Compiles the bindings that tch lacks, against the libtorch that tch uses.

fn main() {
    println!("cargo::rerun-if-changed=autograd/node.cpp");
    let lib = std::env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names its library folder");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .warnings(false)
        .define("GLOG_USE_GLOG_EXPORT", None)
        .include(format!("{lib}/../include"))
        .file("autograd/node.cpp")
        .compile("towerctl_autograd");
}
