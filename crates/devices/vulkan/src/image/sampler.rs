//! A `VkSampler`.

use std::sync::Arc;

use ash::vk;
use gpufs_device::{Error, Result};
use gpufs_texture::{AddressMode, Sampler};

use crate::driver::{Logical, exit};

pub struct GpuSampler {
    device: Arc<Logical>,
    pub handle: vk::Sampler,
}

impl GpuSampler {
    /// `sampler` is as `Descriptor::sampler_for` gives it.
    pub fn new(device: &Arc<Logical>, sampler: &Sampler, is_integer: bool, compares: bool) -> Result<GpuSampler> {
        let (adapter, lacking) = (&device.adapter, AddressMode::MirrorClampToEdge);
        if sampler.address.contains(&lacking) && adapter.features.v12.sampler_mirror_clamp_to_edge == vk::FALSE {
            return Err(Error::Refused(format!("{} has no sampler with {lacking}", adapter.name)));
        }
        let [u, v, w] = sampler.address.map(|mode| vk::SamplerAddressMode::from_raw(mode as i32));
        let most_bias = adapter.limits.max_sampler_lod_bias;
        let mut info = vk::SamplerCreateInfo::default()
            .mag_filter(vk::Filter::from_raw(sampler.magnify as i32))
            .min_filter(vk::Filter::from_raw(sampler.minify as i32))
            .mipmap_mode(vk::SamplerMipmapMode::from_raw(sampler.mipmap as i32))
            .address_mode_u(u)
            .address_mode_v(v)
            .address_mode_w(w)
            .border_color(vk::BorderColor::from_raw(2 * sampler.border as i32 + i32::from(is_integer)))
            .compare_enable(compares)
            .compare_op(vk::CompareOp::from_raw(sampler.compare as i32))
            .unnormalized_coordinates(sampler.is_unnormalised);
        if !sampler.is_unnormalised {
            info = info.mip_lod_bias(sampler.lod_bias.clamp(-most_bias, most_bias));
            info = info.min_lod(sampler.lod_min).max_lod(sampler.lod_max);
        }
        // SAFETY: the sampler has been checked, and the planner lets no unnormalised one compare.
        let handle = device.check("make a sampler", unsafe { device.create_sampler(&info, None) })?;
        Ok(GpuSampler { device: device.clone(), handle })
    }
}

impl Drop for GpuSampler {
    fn drop(&mut self) {
        let Ok(_held) = exit::hold() else { return };
        // SAFETY: work in flight holds this value.
        unsafe { self.device.destroy_sampler(self.handle, None) };
    }
}
