//! Builds C programs against the library that Cargo has just built.

use std::path::{Path, PathBuf};
use std::process::Command;

/// Compiles sources, named from the crate's root, into `folder`.
pub fn compile(folder: &Path, sources: &[&str], flags: &[&str]) -> PathBuf {
    let executable = std::env::current_exe().expect("this program has a path");
    let libraries = executable.parent().expect("it is in a folder");
    let program = folder.join(Path::new(sources[0]).file_stem().expect("a source has a name"));
    let status = Command::new(std::env::var_os("CC").unwrap_or_else(|| "cc".into()))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["-std=c11", "-D_GNU_SOURCE", "-O2", "-g", "-pthread", "-Iinclude"])
        .args(["-Wall", "-Wextra", "-Wpedantic", "-Werror"])
        .args(sources)
        .args(flags)
        .arg(format!("-L{0}", libraries.display()))
        .arg(format!("-Wl,--disable-new-dtags,-rpath,{0}", libraries.display()))
        .args(["-lvipl", "-o"])
        .arg(&program)
        .status()
        .expect("a C compiler is installed");
    assert!(status.success(), "{sources:?} did not compile");
    program
}
