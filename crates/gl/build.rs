fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Threads and an exit handler outlive `dlclose`. And programs have variables named like our functions, which must
    // not take their place in here.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libgpufs_gl.so,-z,nodelete,-Bsymbolic");
}
