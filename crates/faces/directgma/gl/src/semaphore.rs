//! A timeline semaphore that both this process and its GL can signal and wait for. Only Vulkan can make one.
//!
//! It is not the server's, whose death would leave the GPU waiting for ever.

use std::collections::BTreeMap;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ash::khr::external_semaphore_fd;
use ash::prelude::VkResult;
use ash::vk::{self, ExternalSemaphoreHandleTypeFlags as Handle};
use gpufs_directgma::Uuid;
use parking_lot::Mutex;

use crate::driver::real_dlsym;

/// It lasts as long as the process: destroying an instance of NVIDIA's terminates the program's own EGL display.
#[derive(Clone)]
struct Device {
    core: ash::Device,
    descriptors: external_semaphore_fd::Device,
}

pub struct Semaphore {
    device: Device,
    handle: vk::Semaphore,
}

static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Destroys no more semaphores, as the process is exiting. NVIDIA's Vulkan ends contexts in the midst of its own teardown.
pub fn keep_all() {
    IS_EXITING.store(true, Relaxed);
}

fn loader() -> Option<ash::Entry> {
    // SAFETY: both are C strings, the symbol has this type, and the library is never closed.
    unsafe {
        let library = libc::dlopen(c"libvulkan.so.1".as_ptr(), libc::RTLD_NOW).as_mut()?;
        let address = real_dlsym()(library, c"vkGetInstanceProcAddr".as_ptr());
        let get_instance_proc_addr = std::mem::transmute::<usize, Option<vk::PFN_vkGetInstanceProcAddr>>(address)?;
        Some(ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr }))
    }
}

fn open(uuid: Uuid) -> Option<Device> {
    let application = vk::ApplicationInfo::default().application_name(c"gpufs").api_version(vk::API_VERSION_1_2);
    let info = vk::InstanceCreateInfo::default().application_info(&application);
    // SAFETY: what `info` points to outlasts the call.
    let instance = unsafe { loader()?.create_instance(&info, None) }.ok()?;
    let is_it = |&gpu: &vk::PhysicalDevice| {
        let mut identity = vk::PhysicalDeviceIDProperties::default();
        let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut identity);
        // SAFETY: it is this instance's, whose version has the function.
        unsafe { instance.get_physical_device_properties2(gpu, &mut all) };
        all.properties.api_version >= vk::API_VERSION_1_2 && identity.device_uuid == uuid
    };
    // SAFETY: the instance is never destroyed.
    let gpu = unsafe { instance.enumerate_physical_devices() }.ok()?.into_iter().find(is_it)?;

    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let extensions = [external_semaphore_fd::NAME.as_ptr()];
    let mut timeline = vk::PhysicalDeviceTimelineSemaphoreFeatures::default().timeline_semaphore(true);
    let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
    // SAFETY: every GPU has a queue family 0, and one that lacks the extension or the feature gives an error.
    let core = unsafe { instance.create_device(gpu, &info.push_next(&mut timeline), None) }.ok()?;
    Some(Device { descriptors: external_semaphore_fd::Device::new(&instance, &core), core })
}

impl Semaphore {
    /// It starts at 0, and comes with a descriptor for GL to import.
    pub fn on(gpu: Uuid) -> Option<(Self, OwnedFd)> {
        static DEVICES: Mutex<BTreeMap<Uuid, Option<Device>>> = Mutex::new(BTreeMap::new());
        let device = DEVICES.lock().entry(gpu).or_insert_with(|| open(gpu)).clone()?;
        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let mut export = vk::ExportSemaphoreCreateInfo::default().handle_types(Handle::OPAQUE_FD);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind).push_next(&mut export);
        // SAFETY: the device has the feature and the extension, and its GL imports this kind of semaphore.
        let handle = unsafe { device.core.create_semaphore(&info, None) }.ok()?;
        let semaphore = Self { device, handle };
        let info = vk::SemaphoreGetFdInfoKHR::default().semaphore(handle).handle_type(Handle::OPAQUE_FD);
        // SAFETY: it was made to be exported, and the descriptor is a new one.
        let descriptor = unsafe { OwnedFd::from_raw_fd(semaphore.device.descriptors.get_semaphore_fd(&info).ok()?) };
        Some((semaphore, descriptor))
    }

    /// The value is above its present one, and below those that the GPU has yet to give it.
    pub fn signal(&self, value: u64) -> VkResult<()> {
        let info = vk::SemaphoreSignalInfo::default().semaphore(self.handle).value(value);
        // SAFETY: it is this device's timeline semaphore.
        unsafe { self.device.core.signal_semaphore(&info) }
    }

    pub fn wait(&self, value: u64, timeout: Duration) -> VkResult<()> {
        let (handles, values) = ([self.handle], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&handles).values(&values);
        // SAFETY: it is this device's timeline semaphore.
        unsafe { self.device.core.wait_semaphores(&info, timeout.as_nanos() as u64) }
    }
}

impl Drop for Semaphore {
    fn drop(&mut self) {
        if !IS_EXITING.load(Relaxed) {
            // SAFETY: no queue of this device has used it, and GL has a reference of its own to the payload.
            unsafe { self.device.core.destroy_semaphore(self.handle, None) };
        }
    }
}
