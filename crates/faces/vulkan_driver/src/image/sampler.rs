//! Samplers.

use ash::vk;
use gpufs_texture::{AddressMode, Border, Compare, Filter, Sampler};

use crate::abi::{Handle, Out, Unused, create};
use crate::error::{Result, fail};

fn sampler_of(info: &vk::SamplerCreateInfo) -> Option<Sampler> {
    let filter = |number: i32| Filter::from_number(number as u32);
    let address = |mode: vk::SamplerAddressMode| AddressMode::from_number(mode.as_raw() as u32);
    let address = [address(info.address_mode_u)?, address(info.address_mode_v)?, address(info.address_mode_w)?];
    // What the sampler has no use for may be anything, and would only make more variants of each kernel.
    let (usual, has_border) = (Sampler::default(), address.contains(&AddressMode::ClampToBorder));
    let sampler = Sampler {
        magnify: filter(info.mag_filter.as_raw())?,
        minify: filter(info.min_filter.as_raw())?,
        mipmap: filter(info.mipmap_mode.as_raw())?,
        address,
        border: if has_border { Border::from_number(info.border_color.as_raw() as u32 / 2)? } else { usual.border },
        compare: if info.compare_enable == vk::FALSE {
            usual.compare
        } else {
            Compare::from_number(info.compare_op.as_raw() as u32)?
        },
        is_unnormalised: info.unnormalized_coordinates != vk::FALSE,
        lod_bias: info.mip_lod_bias,
        lod_min: info.min_lod,
        lod_max: info.max_lod.max(info.min_lod),
    };
    sampler.checked().ok()
}

pub fn create_sampler(_: Unused, info: &vk::SamplerCreateInfo, _: Unused, out: Out<Handle<Sampler>>) -> Result {
    let refuse = || fail(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, "cannot make a sampler: Vulkan 1.3 has no such one");
    create(out, sampler_of(info).ok_or_else(refuse)?)
}
