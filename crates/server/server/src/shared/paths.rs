//! What a worker gets of the server's files and of its environment.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Libraries, their data and settings, and what they ask the kernel.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr/lib", "/usr/lib64", "/usr/share", "/usr/local/lib", "/usr/local/lib64", "/usr/local/share", "/lib", "/lib64",
    "/etc/ld.so.cache", "/etc/drirc", "/sys", "/proc", crate::worker::OWN_PROGRAM,
];
/// Folders of drivers' manifests and settings, which may be links to anywhere.
#[rustfmt::skip]
const MANIFESTS: &[&str] = &[
    "/usr/share/vulkan", "/usr/share/glvnd", "/usr/share/nvidia", "/usr/share/drirc.d", "/usr/local/share/vulkan",
    "/usr/local/share/glvnd", "/usr/local/etc/vulkan", "/etc/vulkan", "/etc/glvnd", "/etc/nvidia", "/etc/amd",
];
/// Variables that list further folders or manifests.
#[rustfmt::skip]
const PATH_LISTS: &[&str] = &[
    "LD_LIBRARY_PATH", "VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES", "VK_LAYER_PATH", "VK_ADD_LAYER_PATH",
    "__EGL_VENDOR_LIBRARY_FILENAMES", "__EGL_VENDOR_LIBRARY_DIRS", gpufs_wire::VULKAN_DRIVERS_VARIABLE,
];
/// Those that list folders in which Vulkan's loader looks for a folder `vulkan`.
const SEARCH_LISTS: [&str; 4] = ["XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME", "XDG_DATA_DIRS"];
/// How the names start of the variables that gpufs, the C library and drivers read.
#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    "GPUFS_", "RUST_", "LD_", "GLIBC_", "MALLOC_", "HOME", "XDG_CONFIG_", "XDG_DATA_", "VK_", "MESA_", "GALLIUM_", "LP_", "DRI_",
    "RADV_", "ACO_", "AMD_", "ANV_", "INTEL_", "NVK_", "NVIDIA_", "CUDA_VISIBLE_", "__GL_", "__EGL_", "__NV_", "__VK_",
];

/// `libraries` are those that the devices load. No path in the result is one of the `secrets`, or a folder above one.
pub fn readable(libraries: &[PathBuf], secrets: &[PathBuf]) -> Vec<PathBuf> {
    let listed = |name: &&str| Vec::from_iter(env::split_paths(&env::var_os(name).unwrap_or_default()));
    let in_home = env::home_dir().into_iter().flat_map(|home| [home.join(".config"), home.join(".local/share")]);
    let searched = SEARCH_LISTS.iter().flat_map(listed).chain(in_home).map(|folder| folder.join("vulkan"));
    // A driver loads more of what lies beside it when it is used.
    let is_library = |path: &&PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"));
    let beside = libraries.iter().filter(is_library).filter_map(|library| library.parent());
    let beside = beside.flat_map(|folder| [folder.into(), folder.join("../share/drirc.d")]);
    let manifests = MANIFESTS.iter().map(PathBuf::from).chain(PATH_LISTS.iter().flat_map(listed)).chain(searched);
    let wanted = SYSTEM.iter().map(PathBuf::from).chain(manifests.flat_map(with_linked_manifests)).chain(beside);
    without(wanted.collect(), &Vec::from_iter(secrets.iter().filter_map(|secret| secret.canonicalize().ok())))
}

/// None if it cannot be listed.
fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Landlock judges a link by where it leads. This adds the manifests, up to two levels below the path, that lie elsewhere.
fn with_linked_manifests(path: PathBuf) -> Vec<PathBuf> {
    let below = entries(&path).into_iter().flat_map(|entry| entries(&entry).into_iter().chain([entry]));
    let is_manifest =
        |file: &PathBuf| file.extension().is_some_and(|it| ["json", "conf", "rc"].iter().any(|known| it == *known));
    below
        .filter(is_manifest)
        .filter(|file| file.is_file() && file.canonicalize().is_ok_and(|real| real != *file))
        .chain([path])
        .collect()
}

/// A folder that holds a secret gives way to its other entries.
fn without(mut wanted: Vec<PathBuf>, secrets: &[PathBuf]) -> Vec<PathBuf> {
    let (mut seen, mut kept) = (BTreeSet::new(), Vec::new());
    while let Some(path) = wanted.pop() {
        let Some(real) = path.canonicalize().ok().filter(|real| seen.insert(real.clone())) else { continue };
        if secrets.iter().any(|secret| real.starts_with(secret)) {
            continue;
        } else if secrets.iter().any(|secret| secret.starts_with(&real)) {
            wanted.extend(entries(&real));
        } else {
            // The program's own file may be replaced.
            kept.push(if path == Path::new(crate::worker::OWN_PROGRAM) { path } else { real });
        }
    }
    kept
}

/// Drivers keep their compiled shaders in the user's `cache` too.
pub fn environment(cache: Option<&Path>, runtime: Option<PathBuf>) -> Vec<(OsString, OsString)> {
    let is_wanted = |name: &str| name != "GPUFS_TOKEN" && VARIABLES.iter().any(|start| name.starts_with(start));
    let mut variables = Vec::from_iter(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_wanted)));
    variables.extend(runtime.map(|folder| ("XDG_RUNTIME_DIR".into(), folder.into())));
    match cache {
        Some(folder) => variables.push(("XDG_CACHE_HOME".into(), folder.into())),
        None => variables.extend(
            [("MESA_SHADER_CACHE_DISABLE", "true"), ("__GL_SHADER_DISK_CACHE", "0")]
                .map(|(name, value)| (name.into(), value.into())),
        ),
    }
    variables
}

/// The folder that holds each user's cache. Fails if others could put something of their own in its place.
pub fn cache_root(cache: &Path) -> std::io::Result<PathBuf> {
    let root = std::path::absolute(cache)?.join("users");
    gpufs_cpu::make_cache_folder(cache).and_then(|()| gpufs_cpu::make_cache_folder(&root)).map(|()| root)
}

/// An empty folder of the user's own. Some builds of Mesa make their anonymous files there, and crash if they cannot.
pub fn runtime_of(user: &str) -> std::io::Result<PathBuf> {
    let folder =
        cache_of(&cache_root(&env::temp_dir().join(format!("gpufs-workers-{}", nix::unistd::geteuid())))?, user);
    gpufs_cpu::make_cache_folder(&folder).map(|()| folder)
}

/// A name may be too long for a file's.
pub fn cache_of(root: &Path, user: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    hasher.write(user.as_bytes());
    root.join(format!("{:016x}", hasher.finish()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_cut_out_of_its_folder_under_every_name() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("etc")).unwrap();
        ["etc/tokens", "etc/drirc", "driver.so"].iter().for_each(|name| fs::write(root.join(name), "").unwrap());
        for (target, name) in [("etc/tokens", "alias"), (".", "loop")] {
            std::os::unix::fs::symlink(root.join(target), root.join(name)).unwrap();
        }
        let kept = BTreeSet::from_iter(without(vec![root.clone()], &[root.join("etc/tokens")]));
        assert_eq!(kept, [root.join("driver.so"), root.join("etc/drirc")].into());
    }
}
