fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let name = env!("CARGO_PKG_NAME").replace('-', "_");
    // Threads and an exit handler outlive `dlclose`. And programs have variables named like our functions, which must
    // not take their place in here.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,lib{name}.so,-z,nodelete,-Bsymbolic");
}
