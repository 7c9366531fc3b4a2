//! The machine's drivers, opened with no loader.
//!
//! Under `gpufs exec` the loader knows only our own driver. It would also put the program's layers around this device, and
//! hold its lock while our driver waits for threads that need it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use ash::vk;
use gpufs_wire::{VULKAN_DRIVER_LIBRARY, VULKAN_DRIVERS_VARIABLE};
use libloading::Library;
use tinyjson::JsonValue;

/// Of the interface between a loader and its drivers. From this one on, a driver takes any version of Vulkan.
const INTERFACE_VERSION: u32 = 5;

/// Each driver that is listed, or why it cannot be had. `None` unless there is a list.
///
/// The list has manifests and folders of them, as `VK_DRIVER_FILES` does.
pub fn drivers() -> Option<Vec<Result<ash::Entry, String>>> {
    let list = env::var_os(VULKAN_DRIVERS_VARIABLE).filter(|list| !list.is_empty())?;
    let (mut drivers, mut known) = (Vec::new(), HashSet::new());
    for manifest in env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).flat_map(manifests) {
        match library(&manifest).ok_or_else(|| format!("{} is no driver's manifest", manifest.display())) {
            Ok(library) if library.ends_with(VULKAN_DRIVER_LIBRARY) => {}
            library => drivers.push(library.and_then(|library| open(&library))),
        }
    }
    // Two manifests may name one library.
    drivers.retain(|driver| {
        driver.as_ref().map_or(true, |it| known.insert(it.static_fn().get_instance_proc_addr as usize))
    });
    Some(drivers)
}

fn manifests(path: PathBuf) -> Vec<PathBuf> {
    let Ok(folder) = fs::read_dir(&path) else { return vec![path] };
    let files = folder.flatten().map(|entry| entry.path());
    let mut files = Vec::from_iter(files.filter(|file| file.extension() == Some("json".as_ref())));
    files.sort();
    files
}

/// A bare name is for the dynamic linker to find. Any other path starts at the manifest's folder.
fn library(manifest: &Path) -> Option<PathBuf> {
    let whole: JsonValue = fs::read_to_string(manifest).ok()?.parse().ok()?;
    let path: &String = ["ICD", "library_path"]
        .into_iter()
        .try_fold(&whole, |part, key| part.get::<HashMap<_, _>>()?.get(key))?
        .get()?;
    Some(if path.contains('/') { manifest.parent()?.join(path) } else { path.into() })
}

fn open(path: &Path) -> Result<ash::Entry, String> {
    type Negotiate = unsafe extern "system" fn(&mut u32) -> vk::Result;
    let (mut version, failed) = (INTERFACE_VERSION, |error| cause(&error));
    // SAFETY: a manifest names it as a driver, whose symbols have these types and which answers for the global commands
    // as the loader does. It is never closed.
    unsafe {
        let library = Box::leak(Box::new(Library::new(path).map_err(failed)?));
        let negotiate = library.get::<Negotiate>(b"vk_icdNegotiateLoaderICDInterfaceVersion\0").map_err(failed)?;
        negotiate(&mut version).result().map_err(|error| format!("{} says {error:?}", path.display()))?;
        let get_instance_proc_addr = *library.get(b"vk_icdGetInstanceProcAddr\0").map_err(failed)?;
        Ok(ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr }))
    }
}

/// The dynamic linker's own words.
pub fn cause(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}
