//! The objects that one submit needs. They are used again and again.

use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;

use super::replay::Recorded;
use crate::driver::{Family, Logical, exit};
use crate::shader::DESCRIPTOR_TYPES;

/// Readings of the clock in one submit.
pub const MAX_TICKS: u32 = 256;

pub struct SubmitObjects {
    pub device: Arc<Logical>,
    pool: vk::CommandPool,
    pub commands: vk::CommandBuffer,
    pub fence: vk::Fence,
    /// Null if the family has no clock.
    pub clock: vk::QueryPool,
    /// What `commands` holds, if that may be submitted again.
    pub recorded: Option<Recorded>,
    /// How many readings the last submit took.
    pub ticks: u32,
    /// Null until a pipeline needs sets.
    pub descriptors: vk::DescriptorPool,
    /// How many sets, and how many descriptors of each type, it holds.
    descriptor_room: u32,
}

impl SubmitObjects {
    pub fn new(device: &Arc<Logical>, family: Family) -> VkResult<SubmitObjects> {
        let mut objects = SubmitObjects {
            device: device.clone(),
            pool: vk::CommandPool::null(),
            commands: vk::CommandBuffer::null(),
            fence: vk::Fence::null(),
            clock: vk::QueryPool::null(),
            recorded: None,
            ticks: MAX_TICKS,
            descriptors: vk::DescriptorPool::null(),
            descriptor_room: 0,
        };
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(family.index);
        let clock = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(MAX_TICKS);
        // SAFETY: the family is one of the device's.
        unsafe {
            objects.pool = device.create_command_pool(&pool.flags(vk::CommandPoolCreateFlags::TRANSIENT), None)?;
            let one = vk::CommandBufferAllocateInfo::default().command_pool(objects.pool).command_buffer_count(1);
            objects.commands = device.allocate_command_buffers(&one)?[0];
            objects.fence = device.create_fence(&vk::FenceCreateInfo::default(), None)?;
            let resets = device.adapter.features.v12.host_query_reset == vk::TRUE;
            if resets && family.timestamp_bits > 0 && family == device.adapter.compute {
                objects.clock = device.create_query_pool(&clock, None)?;
            }
        }
        Ok(objects)
    }

    /// Readies them for another submit. They must not be in flight.
    pub fn rewind(&self) -> VkResult<()> {
        // SAFETY: the device is using neither of these, and nor is another thread.
        unsafe {
            if self.has_clock() && self.ticks > 0 {
                self.device.reset_query_pool(self.clock, 0, self.ticks);
            }
            self.device.reset_fences(&[self.fence])
        }
    }

    /// Starts the commands anew, with room for this many descriptors in sets. It follows `rewind`.
    pub fn begin(&mut self, descriptors: u32) -> VkResult<()> {
        let device = &self.device;
        let mut usage = vk::CommandBufferBeginInfo::default();
        if self.recorded.is_none() {
            usage = usage.flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        }
        // SAFETY: the device is using none of these, and nor is another thread.
        unsafe {
            device.reset_command_pool(self.pool, vk::CommandPoolResetFlags::empty())?;
            self.ticks = 0;
            if descriptors > self.descriptor_room {
                let room = descriptors.next_power_of_two();
                let sizes = DESCRIPTOR_TYPES.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: room });
                let info = vk::DescriptorPoolCreateInfo::default().max_sets(room).pool_sizes(&sizes);
                let old = std::mem::replace(&mut self.descriptors, device.create_descriptor_pool(&info, None)?);
                device.destroy_descriptor_pool(old, None);
                self.descriptor_room = room;
            } else if descriptors > 0 {
                device.reset_descriptor_pool(self.descriptors, vk::DescriptorPoolResetFlags::empty())?;
            }
            device.begin_command_buffer(self.commands, &usage)
        }
    }

    pub fn has_clock(&self) -> bool {
        self.clock != vk::QueryPool::null()
    }
}

impl Drop for SubmitObjects {
    fn drop(&mut self) {
        let Ok(_held) = exit::hold() else { return };
        // SAFETY: a submit holds its objects until it has ended. Null handles are ignored.
        unsafe {
            self.device.destroy_command_pool(self.pool, None);
            self.device.destroy_descriptor_pool(self.descriptors, None);
            self.device.destroy_query_pool(self.clock, None);
            self.device.destroy_fence(self.fence, None);
        }
    }
}
