fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The loader unloads a driver with its last instance, and the engine's threads may outlive that.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libgpufs_vulkan.so,-z,nodelete");
}
