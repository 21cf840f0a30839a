fn main() {
    // Without a name of its own, a program linked by path would look for the library at that path.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libvipl.so");
    // An open NIC has threads, which `dlclose` must not unmap.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
