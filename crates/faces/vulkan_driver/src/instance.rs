//! Instances. Each has one physical device, which is opened when it is first asked for.

use std::sync::{Arc, OnceLock};

use ash::vk;

use crate::abi::{Handle, Listing, LoaderData, Out, Unused, create, items, text};
use crate::error::Result;
use crate::physical::{PhysicalDevice, extensions};
use crate::settings::Settings;

pub const API_VERSION: u32 = vk::make_api_version(0, 1, 3, vk::HEADER_VERSION);

#[repr(C)]
pub struct Instance {
    loader: LoaderData,
    physical: OnceLock<Result<Arc<PhysicalDevice>>>,
}

impl Instance {
    fn physical(&self) -> Result<Handle<PhysicalDevice>> {
        let opened = self.physical.get_or_init(|| PhysicalDevice::open(Settings::from_env()).map(Arc::new));
        opened.as_ref().map(Handle::borrowed).map_err(|&code| code)
    }
}

/// For when the loader has just loaded this driver.
pub fn prepare() {
    if Settings::from_env().embeds_gpu() {
        gpufs_vulkan_device::preload_drivers();
    }
}

pub fn enumerate_instance_version(out: Out<u32>) -> Result {
    out.write(API_VERSION);
    Ok(())
}

pub fn enumerate_instance_extension_properties(
    layer: Unused,
    count: &mut u32,
    out: Listing<vk::ExtensionProperties>,
) -> vk::Result {
    if layer.is_null() {
        out.fill(count, extensions::of_instance(&Settings::from_env()))
    } else {
        vk::Result::ERROR_LAYER_NOT_PRESENT
    }
}

pub fn enumerate_instance_layer_properties(count: &mut u32, out: Listing<vk::LayerProperties>) -> vk::Result {
    out.fill(count, [])
}

pub fn create_instance(info: &vk::InstanceCreateInfo, _: Unused, out: Out<Handle<Instance>>) -> Result {
    // SAFETY: these are the program's structure, text and counted array.
    let (engine, wanted) = unsafe {
        let engine = info.p_application_info.as_ref().map(|application| text(application.p_engine_name));
        (engine, items(info.pp_enabled_extension_names, info.enabled_extension_count))
    };
    // The `vulkan` device must never run on this driver, which could be running on that device.
    if engine.as_deref() == gpufs_wire::VULKAN_ENGINE_NAME.to_str().ok() {
        return Err(vk::Result::ERROR_INCOMPATIBLE_DRIVER);
    }
    extensions::check(wanted, &extensions::of_instance(&Settings::from_env()))?;
    create(out, Instance { loader: LoaderData::default(), physical: OnceLock::new() })
}

pub fn enumerate_physical_devices(
    instance: &Instance,
    count: &mut u32,
    out: Listing<Handle<PhysicalDevice>>,
) -> Result {
    out.fill(count, [instance.physical()?]).result()
}

pub fn enumerate_physical_device_groups(
    instance: &Instance,
    count: &mut u32,
    out: Listing<vk::PhysicalDeviceGroupProperties>,
) -> Result {
    let put = |place: *mut vk::PhysicalDeviceGroupProperties, device: Handle<PhysicalDevice>| {
        // SAFETY: the program has initialized each element.
        let group = unsafe { &mut *place };
        (group.physical_device_count, group.subset_allocation) = (1, vk::FALSE);
        group.physical_devices[0] = vk::Handle::from_raw(device.key() as u64);
    };
    out.fill_with(count, [instance.physical()?], put).result()
}
