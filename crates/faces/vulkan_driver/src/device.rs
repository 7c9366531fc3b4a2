//! Logical devices: their queues, their loss, and the names and data that programs attach to objects.

use std::fmt::Display;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::Duration;

use ash::vk;
use gpufs_library::raw::{Channel, Context};
use gpufs_library::{ErrorKind, Marker};
use gpufs_wire::{BackendType, Checks};
use parking_lot::Mutex;

use crate::abi::{Handle, LoaderData, Out, Unused, create, destroy, items, text};
use crate::command::blit::BlitKernels;
use crate::error::{Result, cannot, fail, say};
use crate::physical::{PhysicalDevice, QUEUES, extensions};
use crate::pipeline::Pipeline;
use crate::private_data;
use crate::queue::Queue;
use crate::uploads::Uploads;

/// Markers that are kept for the next fence or semaphore, since making one is several round trips to a server.
const SPARE_MARKERS: usize = 256;

/// A channel has addresses for twice the heap, and this many more bytes for the gaps between buffers.
const GAP_BYTES: u64 = 16 << 30;

#[repr(C)]
pub struct Device {
    loader: LoaderData,
    pub physical: Arc<PhysicalDevice>,
    pub context: Context,
    pub queues: Vec<Arc<Queue>>,
    /// Only on a GPU whose queues are mapped.
    pub uploads: Option<Uploads>,
    pub checks: Checks,
    /// How many submissions, on all queues, wait for a signal that has not been submitted.
    pub deferred: AtomicUsize,
    pub submits: AtomicU64,
    /// Of the modules of all the pipelines that it has made.
    pub pipeline_bytes: AtomicUsize,
    pub blit_kernels: BlitKernels,
    is_lost: AtomicBool,
    spare_markers: Mutex<Vec<Marker>>,
}

impl Device {
    pub fn library(&self) -> &gpufs_library::Device {
        &self.physical.library
    }

    /// Says why, the first time.
    pub fn lose(&self, cause: impl Display) -> vk::Result {
        if !self.is_lost.swap(true, SeqCst) {
            say(format_args!("the Vulkan device is lost: {cause}"));
        }
        vk::Result::ERROR_DEVICE_LOST
    }

    /// It makes no system call.
    pub fn check_alive(&self) -> Result {
        if self.is_lost.load(SeqCst) {
            return Err(vk::Result::ERROR_DEVICE_LOST);
        } else if let Some(channel) = self.context.channel() {
            return channel.failure().map_or(Ok(()), |cause| Err(self.lose(cause)));
        } else if !self.library().is_connected() {
            return Err(self.lose("the server has gone"));
        }
        self.queues.iter().find_map(|queue| queue.failure()).map_or(Ok(()), |cause| Err(self.lose(cause)))
    }

    pub fn is_idle(&self) -> bool {
        self.queues.iter().all(|queue| queue.is_idle())
    }

    /// Counts a round trip, if the program is waiting for one.
    pub fn note_wait(&self) {
        self.context.channel().inspect(|channel| channel.note_wait());
    }

    /// For a command that makes an object. Vulkan lets few of those tell of a lost device, so it is a want of memory.
    pub fn cannot(&self, do_what: impl Display, cause: &gpufs_library::Error) -> vk::Result {
        if cause.kind() == ErrorKind::Disconnected || self.context.channel().is_some_and(|it| it.failure().is_some()) {
            let _ = self.lose(cause);
            return vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;
        }
        cannot(do_what, cause, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)
    }

    pub fn take_marker(&self) -> Result<Marker> {
        let spare = self.spare_markers.lock().pop();
        spare
            .map_or_else(|| self.context.marker(), Ok)
            .map_err(|cause| self.cannot("make a fence, a semaphore or an event", &cause))
    }

    pub fn give_back_marker(&self, marker: Marker) {
        let mut spare = self.spare_markers.lock();
        if spare.len() < SPARE_MARKERS {
            spare.push(marker);
        }
    }

    /// Sends what a new signal has set free.
    pub fn submit_deferred(&self) -> Result {
        while self.deferred.load(SeqCst) > 0 {
            let sent = self.queues.iter().try_fold(false, |any, queue| Ok(queue.submit_deferred(self)? | any));
            if !sent.map_err(|code: vk::Result| code)? {
                break;
            }
        }
        Ok(())
    }
}

pub fn create_device(
    physical: Handle<PhysicalDevice>,
    info: &vk::DeviceCreateInfo,
    _: Unused,
    out: Out<Handle<Device>>,
) -> Result {
    // SAFETY: these are the program's counted arrays.
    let (wanted, families) = unsafe {
        let wanted = items(info.pp_enabled_extension_names, info.enabled_extension_count);
        (wanted, items(info.p_queue_create_infos, info.queue_create_info_count))
    };
    extensions::check(wanted, &extensions::of_device(&physical))?;
    let is_robust = physical.check_features(info)?;
    if families.iter().any(|family| family.queue_family_index != 0 || family.queue_count > QUEUES) {
        return Err(fail(
            vk::Result::ERROR_INITIALIZATION_FAILED,
            format_args!("there is one family, of {QUEUES} queues"),
        ));
    }
    let count = families.iter().map(|family| family.queue_count).max().unwrap_or(0);
    let open = || {
        let context = match physical.is_remote {
            true => Context::Remote(Channel::open(
                &physical.library,
                2 * physical.heaps.iter().map(|heap| heap.bytes).sum::<u64>() + GAP_BYTES,
            )?),
            false => Context::Mapped(physical.library.clone()),
        };
        let queues = (0..count).map(|_| Queue::new(&physical.share(), &context));
        let holds_uploads = !physical.is_remote && physical.capabilities().backend_type == BackendType::Vulkan;
        let uploads = holds_uploads.then(|| Uploads::new(&context)).transpose()?;
        Ok((queues.collect::<gpufs_library::Result<Vec<_>>>()?, uploads, context))
    };
    let (queues, uploads, context) = open().map_err(|cause: gpufs_library::Error| match cause.kind() {
        ErrorKind::Disconnected => fail(vk::Result::ERROR_DEVICE_LOST, cause),
        _ => cannot("make a queue", &cause, vk::Result::ERROR_INITIALIZATION_FAILED),
    })?;
    let build = |device: &Weak<Device>| Device {
        loader: LoaderData::default(),
        physical: physical.share(),
        context,
        uploads,
        queues: queues.into_iter().map(|queue| Arc::new(queue.of(device.clone()))).collect(),
        checks: match physical.is_checker() {
            true => Checks { is_robust, ..physical.checks.clone() },
            false => Checks::default(),
        },
        deferred: AtomicUsize::new(0),
        submits: AtomicU64::new(0),
        pipeline_bytes: AtomicUsize::new(0),
        blit_kernels: BlitKernels::default(),
        is_lost: AtomicBool::new(false),
        spare_markers: Mutex::default(),
    };
    create(out, Arc::new_cyclic(build))
}

pub fn get_device_queue(device: &Device, _family: u32, index: u32, out: Out<Option<Handle<Queue>>>) {
    out.write(device.queues.get(index as usize).map(Handle::borrowed));
}

pub fn get_device_queue2(device: &Device, info: &vk::DeviceQueueInfo2, out: Out<Option<Handle<Queue>>>) {
    out.write(device.queues.get(info.queue_index as usize).filter(|_| info.flags.is_empty()).map(Handle::borrowed));
}

pub fn device_wait_idle(device: &Device) -> Result {
    let idle = device.queues.iter().map(|queue| queue.signal_when_idle(device)).collect::<Result<Vec<_>>>()?;
    crate::sync::wait(device, &idle, false, Duration::MAX)
}

pub fn get_device_group_peer_memory_features(_: Unused, _: u32, _: u32, _: u32, out: Out<vk::PeerMemoryFeatureFlags>) {
    out.write(vk::PeerMemoryFeatureFlags::COPY_DST);
}

pub fn get_device_group_present_capabilities(_: Unused, out: &mut vk::DeviceGroupPresentCapabilitiesKHR) -> Result {
    (out.present_mask, out.modes) = (Default::default(), vk::DeviceGroupPresentModeFlagsKHR::LOCAL);
    Ok(())
}

pub fn destroy_private_data_slot(device: Unused, slot: Option<Handle<()>>, allocator: Unused) {
    slot.inspect(|slot| private_data::forget_slot(slot.key()));
    destroy(device, slot, allocator);
}

pub fn set_private_data(_: Unused, _: vk::ObjectType, object: usize, slot: usize, data: u64) -> Result {
    private_data::set(object, slot, data);
    Ok(())
}

pub fn get_private_data(_: Unused, _: vk::ObjectType, object: usize, slot: usize, out: Out<u64>) {
    out.write(private_data::get(object, slot));
}

/// Only findings show names, and they show those of pipelines and their modules.
pub fn set_debug_utils_object_name(_: Unused, info: &vk::DebugUtilsObjectNameInfoEXT) -> Result {
    // SAFETY: the name is the program's text, and the handle is of the type that it says.
    unsafe {
        let (name, handle) = (text(info.p_object_name), <vk::Pipeline as vk::Handle>::from_raw(info.object_handle));
        match info.object_type {
            vk::ObjectType::PIPELINE => *Handle::<Pipeline>::of(handle).name.lock() = name,
            vk::ObjectType::SHADER_MODULE => *Handle::<crate::module::ShaderModule>::of(handle).name.lock() = name,
            _ => {}
        }
    }
    Ok(())
}
