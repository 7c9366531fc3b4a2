//! The loader and the instances. They live as long as the process, since some drivers crash when they are unloaded.

use std::ffi::{CStr, c_void};
use std::io::{self, Write};
use std::ops::Deref;
use std::sync::OnceLock;

use ash::vk;
use gpufs_device::{Error, Result};
use gpufs_wire::VULKAN_DRIVERS_VARIABLE;

use super::direct;

const LOADER: &str = "libvulkan.so.1";
const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

/// The newest version that we know how to use.
pub const API_VERSION: u32 = vk::API_VERSION_1_3;

pub struct Instance {
    pub entry: ash::Entry,
    instance: ash::Instance,
}

impl Deref for Instance {
    type Target = ash::Instance;

    fn deref(&self) -> &ash::Instance {
        &self.instance
    }
}

/// The loader's, or under `gpufs exec` one for each of the machine's drivers.
pub fn all(validate: bool) -> Result<&'static [Instance]> {
    static ALL: OnceLock<std::result::Result<Vec<Instance>, String>> = OnceLock::new();
    let open = || {
        match direct::drivers() {
        None => Ok(vec![create(load()?, validate)?]),
        Some(_) if validate => Err("the validation layer needs the loader, which is not used under gpufs exec; validate a server that runs outside it".into()),
        Some(drivers) => {
            let mut causes = vec![format!("no Vulkan driver was found in {VULKAN_DRIVERS_VARIABLE}")];
            let instances = drivers.into_iter().map(|entry| create(entry?, false));
            let instances = Vec::from_iter(instances.filter_map(|it| it.map_err(|cause| causes.push(cause)).ok()));
            if instances.is_empty() { Err(causes.join("; ")) } else { Ok(instances) }
        }
    }
    };
    ALL.get_or_init(open).as_deref().map_err(|cause| Error::Failed(cause.clone()))
}

fn load() -> std::result::Result<ash::Entry, String> {
    let missing =
        |error| format!("the Vulkan loader is not installed (Debian's libvulkan1): {}", direct::cause(&error));
    // SAFETY: the loader is made to be opened so, the symbol has this type, and the library is never closed.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(LOADER).map_err(missing)?));
        let get_instance_proc_addr = *library.get(b"vkGetInstanceProcAddr\0").map_err(missing)?;
        Ok(ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr }))
    }
}

fn create(entry: ash::Entry, validate: bool) -> std::result::Result<Instance, String> {
    let application = vk::ApplicationInfo::default()
        .application_name(c"gpufs")
        .engine_name(gpufs_wire::VULKAN_ENGINE_NAME)
        .api_version(API_VERSION);
    let mut info = vk::InstanceCreateInfo::default().application_info(&application);

    let layers = [VALIDATION_LAYER.as_ptr()];
    let extensions = [ash::ext::debug_utils::NAME.as_ptr(), ash::ext::validation_features::NAME.as_ptr()];
    let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
    let mut checks = vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
    if validate {
        info = info.enabled_layer_names(&layers).enabled_extension_names(&extensions).push_next(&mut checks);
    }
    // SAFETY: all that `info` points to outlives the call.
    let instance = unsafe { entry.create_instance(&info, None) }.map_err(|error| match error {
        vk::Result::ERROR_INCOMPATIBLE_DRIVER => "no Vulkan driver was found".to_owned(),
        vk::Result::ERROR_LAYER_NOT_PRESENT => "Khronos's validation layer is not installed".to_owned(),
        error => format!("Vulkan did not start: {error:?}"),
    })?;
    if validate {
        listen(&entry, &instance).map_err(|error| format!("cannot listen to the validation layer: {error:?}"))?;
    }
    Ok(Instance { entry, instance })
}

fn listen(entry: &ash::Entry, instance: &ash::Instance) -> ash::prelude::VkResult<()> {
    use vk::{DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Kind};
    let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(Severity::WARNING | Severity::ERROR)
        .message_type(Kind::VALIDATION | Kind::PERFORMANCE)
        .pfn_user_callback(Some(abort_with_message));
    // SAFETY: the instance has the extension.
    unsafe { ash::ext::debug_utils::Instance::new(entry, instance).create_debug_utils_messenger(&info, None) }.map(drop)
}

unsafe extern "system" fn abort_with_message(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes a whole structure.
    let message = unsafe { (*data).message_as_c_str() }.unwrap_or_default().to_string_lossy();
    // Images stay in the general layout, which saves a barrier on each side of a copy. Only older layers object.
    if message.contains("For optimal performance VkImage") {
        return vk::FALSE;
    }
    _ = writeln!(io::stderr(), "gpufs: the Vulkan validation layer says: {message}");
    std::process::abort()
}
