//! Compiles the shared library, for `lib.rs` to carry as bytes.

use std::path::PathBuf;

const SOURCES: [&str; 4] = ["c/connection.c", "c/paths.c", "c/umad.c", "c/verbs.c"];

fn main() {
    println!("cargo::rerun-if-changed=c");
    let library = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
    compiler
        .args(["-std=gnu11", "-shared", "-fPIC", "-fvisibility=hidden", "-s", "-o"])
        .arg(library.join("preload.so"))
        .args(SOURCES)
        .args(["-pthread", "-ldl"]);
    let status = compiler.status().expect("a C compiler is needed; install one, or set CC");
    assert!(status.success(), "{compiler:?} failed");
}
