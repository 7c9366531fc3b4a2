//! The shapes of cooperative matrices that programs are offered.

use std::env;

use ash::vk;
use gpufs_spirv::CooperativeMatrix;
use gpufs_wire::{BackendType, Capabilities, MatrixShape};

use super::PhysicalDevice;
use crate::abi::Listing;

const VARIABLE: &str = "GPUFS_MATRIX_SHAPES";

/// The device's own, or those that the variable names. `cpu` and `check` have none of their own, and run any.
pub fn shapes(device: &Capabilities) -> Result<Vec<MatrixShape>, String> {
    let named = env::var_os(VARIABLE).unwrap_or_default();
    let runs = |shape: &MatrixShape| match device.backend_type {
        BackendType::Vulkan => device.matrix_shapes.contains(shape),
        _ => shape.sizes.into_iter().all(CooperativeMatrix::allows_side),
    };
    let read = |word: &str| match word.parse() {
        Ok(shape) if runs(&shape) => Ok(shape),
        Ok(shape) => Err(format!("{VARIABLE}: the device {} lacks the shape {shape}", device.name)),
        Err(cause) => Err(format!("{VARIABLE}: {cause}")),
    };
    let named: Vec<_> = named.to_string_lossy().split_whitespace().map(read).collect::<Result<_, _>>()?;
    Ok(if named.is_empty() { device.matrix_shapes.clone() } else { named })
}

impl PhysicalDevice {
    pub fn offers_matrices(&self) -> bool {
        !self.matrix_shapes.is_empty()
    }
}

pub fn get_properties(
    device: &PhysicalDevice,
    count: &mut u32,
    out: Listing<vk::CooperativeMatrixPropertiesKHR>,
) -> vk::Result {
    out.fill_with(count, &device.matrix_shapes, |place, shape| {
        // SAFETY: the place is one of the program's array.
        let it = unsafe { &mut *place };
        [it.m_size, it.n_size, it.k_size] = shape.sizes;
        [it.a_type, it.b_type, it.c_type, it.result_type] = shape
            .types
            .map(|ty| vk::ComponentTypeKHR::from_raw(ty.to_vulkan().expect("a device lists only known types")));
        (it.saturating_accumulation, it.scope) = (shape.saturates.into(), vk::ScopeKHR::SUBGROUP);
    })
}
