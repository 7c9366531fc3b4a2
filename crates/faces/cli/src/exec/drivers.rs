//! Where the machine's own Vulkan drivers are, for the `vulkan` device, once the loader knows only ours.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use gpufs_wire::VULKAN_DRIVERS_VARIABLE;

fn given(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Manifests and folders of them, in the order of the loader's own search. The program may change its folder, so the paths are absolute.
pub fn of_machine() -> OsString {
    let chosen = [VULKAN_DRIVERS_VARIABLE, "VK_DRIVER_FILES", "VK_ICD_FILENAMES"].into_iter().find_map(given);
    let paths = chosen.map_or_else(searched, |list| env::split_paths(&list).collect());
    let paths = paths.iter().filter_map(|path| std::path::absolute(path).ok());
    // An empty variable would count as none.
    let list = OsString::from_iter(paths.flat_map(|path| [path.into_os_string(), ":".into()]));
    if list.is_empty() { ":".into() } else { list }
}

fn searched() -> Vec<PathBuf> {
    let in_home = |folder| env::home_dir().map(|home| home.join(folder).into_os_string()).unwrap_or_default();
    let lists = [
        given("XDG_CONFIG_HOME").unwrap_or_else(|| in_home(".config")),
        given("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into()),
        "/etc".into(),
        given("XDG_DATA_HOME").unwrap_or_else(|| in_home(".local/share")),
        given("XDG_DATA_DIRS").unwrap_or("/usr/local/share:/usr/share".into()),
    ];
    let folders = lists.iter().flat_map(env::split_paths).filter(|folder| folder.is_absolute());
    let added = given("VK_ADD_DRIVER_FILES").unwrap_or_default();
    env::split_paths(&added)
        .chain(folders.map(|folder| folder.join("vulkan/icd.d")))
        .filter(|path| path.exists())
        .collect()
}
