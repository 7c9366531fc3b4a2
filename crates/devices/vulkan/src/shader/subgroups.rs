//! Full subgroups, of the size that the device reports. Left to itself, a driver may run fewer lanes than it says, or
//! start a new subgroup with each row of a workgroup.

use ash::vk;
use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};
use spirv::{BuiltIn, Capability, Decoration, ExecutionMode};

use crate::driver::Adapter;
use gpufs_spirv::edit::builtins::{self, global_id};

/// What a pipeline asks of the driver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Subgroups {
    pub size: Option<u32>,
    pub full: bool,
}

/// Asks for nothing if the shader cannot tell, since a driver knows best which size is fastest.
pub fn arrange(adapter: &Adapter, module: &mut Editor, mut size: [u32; 3]) -> Subgroups {
    if !uses_subgroups(module) {
        return Subgroups::default();
    }
    let (lanes, invocations) = (adapter.v11.subgroup_size, size.iter().product::<u32>());
    let has_short_rows = !size[0].is_multiple_of(lanes) && size[0] < invocations;
    if has_short_rows && invocations <= adapter.limits.max_compute_work_group_size[0] {
        make_one_row(module, size);
        size = [invocations, 1, 1];
    }
    // Mesa 22's leaves a last subgroup that is not full out of the count.
    if adapter.is_lavapipe() && !invocations.is_multiple_of(lanes) {
        builtins::redefine(module, |code, builtins| {
            let count = code.constant(invocations.div_ceil(lanes));
            builtins.set_number(code, BuiltIn::NumSubgroups, count);
            None
        });
    }
    request(adapter, size, module.is_at_least(6))
}

fn uses_subgroups(module: &Editor) -> bool {
    use Capability::*;
    let basic = [GroupNonUniform, GroupNonUniformVote, GroupNonUniformArithmetic, GroupNonUniformBallot];
    let exchanges = [GroupNonUniformShuffle, GroupNonUniformShuffleRelative, GroupNonUniformClustered];
    let others = [GroupNonUniformQuad, GroupNonUniformRotateKHR, QuadControlKHR, SubgroupBallotKHR, SubgroupVoteKHR];
    basic
        .into_iter()
        .chain(exchanges)
        .chain(others)
        .chain([CooperativeMatrixKHR])
        .any(|capability| module.declares(capability))
}

/// As much as the valid usage of `VkPipelineShaderStageCreateInfo` allows. From SPIR-V 1.6 on, a size that is not asked
/// for `may_vary`.
fn request(adapter: &Adapter, [x, y, z]: [u32; 3], may_vary: bool) -> Subgroups {
    let (lanes, control) = (adapter.v11.subgroup_size, &adapter.subgroup_control);
    let (sets_size, fills) = adapter.features.subgroup_control();
    let sets_size = sets_size
        && control.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE)
        && (control.min_subgroup_size..=control.max_subgroup_size).contains(&lanes)
        && x * y * z <= lanes.saturating_mul(control.max_compute_workgroup_subgroups);
    let widest = if may_vary && !sets_size { control.max_subgroup_size } else { lanes };
    Subgroups { size: sets_size.then_some(lanes), full: fills && x.is_multiple_of(widest) }
}

/// The most subgroups in a workgroup of a module that has been arranged, if that is known.
pub fn most(adapter: &Adapter, module: &Editor, size: [u32; 3]) -> Option<u32> {
    let Subgroups { size: lanes, full } = request(adapter, size, module.is_at_least(6));
    lanes.filter(|_| full && uses_subgroups(module)).map(|lanes| size.iter().product::<u32>() / lanes)
}

/// The driver gets a workgroup that is one row, and the shader still sees its own shape.
fn make_one_row(module: &mut Editor, size: [u32; 3]) {
    builtins::redefine(module, |code, builtins| {
        let (workgroup, local) = (builtins.workgroup_id(code), builtins.local_id(code, size));
        let (item, size) = (global_id(code, workgroup, size, local), code.constants(&size));
        builtins.set(code, BuiltIn::LocalInvocationId, local);
        builtins.set(code, BuiltIn::GlobalInvocationId, item);
        builtins.set(code, BuiltIn::WorkgroupSize, size);
        None
    });
    // A constant that has this decoration outranks the mode.
    let is_size = |&id: &Id| module.annotations.get(id, Decoration::BuiltIn) == Some(BuiltIn::WorkgroupSize as u32);
    let sizes = Vec::from_iter(module.declarations.iter().filter_map(Inst::result).filter(is_size));
    sizes.into_iter().for_each(|id| module.annotations.remove((id, None), Decoration::BuiltIn));
    for mode in module.modes.iter_mut().filter(|mode| mode.word(1) == ExecutionMode::LocalSize as u32) {
        *mode = Inst::new(mode.op, &[mode.word(0), mode.word(1), size.iter().product(), 1, 1]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{adapter, glsl};

    /// It says 32, and has 8, 16 and 32.
    fn like_intels() -> Adapter {
        let mut gpu = adapter(Vec::new());
        gpu.v11.subgroup_size = 32;
        (gpu.features.v13.subgroup_size_control, gpu.features.v13.compute_full_subgroups) = (vk::TRUE, vk::TRUE);
        gpu.subgroup_control = vk::PhysicalDeviceSubgroupSizeControlProperties::default()
            .min_subgroup_size(8)
            .max_subgroup_size(32)
            .max_compute_workgroup_subgroups(16)
            .required_subgroup_size_stages(vk::ShaderStageFlags::COMPUTE);
        gpu
    }

    #[test]
    fn the_reported_size_is_asked_for_wherever_vulkan_allows() {
        let mut gpu = like_intels();
        let source = "#extension GL_KHR_shader_subgroup_basic : require\nvoid main() { subgroupElect(); }";
        let module = Editor::parse(&glsl(source)).unwrap();
        let asked = |gpu: &Adapter, size| {
            let Subgroups { size, full } = arrange(gpu, &mut module.clone(), size);
            (size, full)
        };
        assert_eq!(asked(&gpu, [64, 2, 1]), (Some(32), true));
        assert_eq!(asked(&gpu, [8, 4, 2]), (Some(32), true));
        assert_eq!(asked(&gpu, [48, 1, 1]), (Some(32), false));
        assert_eq!(asked(&gpu, [1024, 1, 1]), (None, true));
        assert_eq!(
            arrange(&gpu, &mut Editor::parse(&glsl("void main() {}")).unwrap(), [64, 1, 1]),
            Subgroups::default()
        );

        gpu.subgroup_control.required_subgroup_size_stages = vk::ShaderStageFlags::FRAGMENT;
        gpu.subgroup_control.max_subgroup_size = 64;
        assert_eq!([false, true].map(|may_vary| request(&gpu, [32, 1, 1], may_vary).full), [true, false]);
        (gpu.features.v13.subgroup_size_control, gpu.features.v13.compute_full_subgroups) = (vk::FALSE, vk::FALSE);
        assert_eq!(asked(&gpu, [64, 1, 1]), (None, false));
    }
}
