fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Threads and a fork handler may outlive the last handle, so `dlclose` must not unmap their code.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libgpufs.so,-z,nodelete");
}
