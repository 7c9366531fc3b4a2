//! WebGPU's default limits, as far as a shader and a dispatch show them. The names are the specification's.

use gpufs_device::{Dispatch, Range};
use gpufs_spirv::{Binding, BindingKind, EntryPoint, Id, Program, Scalar, Type};
use rustc_hash::FxHashMap;
use spirv::StorageClass;

use crate::report::slot;

type Limit = (&'static str, u64);

const SIZES: [Limit; 3] =
    [("maxComputeWorkgroupSizeX", 256), ("maxComputeWorkgroupSizeY", 256), ("maxComputeWorkgroupSizeZ", 64)];
const INVOCATIONS: Limit = ("maxComputeInvocationsPerWorkgroup", 256);
const WORKGROUP_BYTES: Limit = ("maxComputeWorkgroupStorageSize", 16384);
const WORKGROUPS: Limit = ("maxComputeWorkgroupsPerDimension", 65535);
const SETS: Limit = ("maxBindGroups", 4);
const BINDINGS: Limit = ("maxBindingsPerBindGroup", 1000);
const STORAGE_BUFFERS: Limit = ("maxStorageBuffersPerShaderStage", 8);
const UNIFORM_BUFFERS: Limit = ("maxUniformBuffersPerShaderStage", 12);
const SAMPLED_TEXTURES: Limit = ("maxSampledTexturesPerShaderStage", 16);
const STORAGE_TEXTURES: Limit = ("maxStorageTexturesPerShaderStage", 4);
const SAMPLERS: Limit = ("maxSamplersPerShaderStage", 16);
const SIDES: [Limit; 3] =
    [("maxTextureDimension1D", 8192), ("maxTextureDimension2D", 8192), ("maxTextureDimension3D", 2048)];
const LAYERS: Limit = ("maxTextureArrayLayers", 256);
const STORAGE_BYTES: Limit = ("maxStorageBufferBindingSize", 128 << 20);
const UNIFORM_BYTES: Limit = ("maxUniformBufferBindingSize", 64 << 10);

const AXES: [char; 3] = ['x', 'y', 'z'];

/// A limit that was passed.
#[derive(Clone)]
pub struct Excess {
    pub limit: &'static str,
    /// Tells apart the bindings or the axes that pass one limit.
    pub index: usize,
    pub text: String,
}

fn excess((limit, most): Limit, index: usize, value: u64, what: impl FnOnce() -> String) -> Option<Excess> {
    (value > most).then(|| Excess { limit, index, text: format!("{}, and WebGPU's {limit} is {most}", what()) })
}

pub fn of_shader(program: &Program, index: usize) -> Vec<Excess> {
    let EntryPoint { workgroup_size: size, bindings, .. } = &program.interface().entries[index];
    let (invocations, bytes) = (size.iter().product::<u32>(), workgroup_bytes(program, index));
    let mut found = Vec::new();
    for (axis, limit) in SIZES.into_iter().enumerate() {
        let what = || format!("the workgroup size is {} along {}", size[axis], AXES[axis]);
        found.extend(excess(limit, 0, size[axis].into(), what));
    }
    found.extend(excess(INVOCATIONS, 0, invocations.into(), || format!("a workgroup has {invocations} invocations")));
    found.extend(excess(WORKGROUP_BYTES, 0, bytes, || format!("the workgroup's variables take {bytes} bytes")));
    type Counts = fn(BindingKind) -> bool;
    let counted: [(Counts, _, _); 5] = [
        (|kind| kind == BindingKind::Storage, "storage buffers", STORAGE_BUFFERS),
        (|kind| kind == BindingKind::Uniform, "uniform buffers", UNIFORM_BUFFERS),
        (|kind| kind.image().is_some_and(|image| !image.is_storage), "sampled textures", SAMPLED_TEXTURES),
        (|kind| kind.image().is_some_and(|image| image.is_storage), "storage textures", STORAGE_TEXTURES),
        (BindingKind::has_sampler, "samplers", SAMPLERS),
    ];
    for (counts, word, limit) in counted {
        let count = bindings.iter().filter(|used| counts(used.kind)).count() as u64;
        found.extend(excess(limit, 0, count, || format!("the shader uses {count} {word}")));
    }
    let highest = |limit, number: fn(&Binding) -> u32, what: &str| {
        let used = bindings.iter().max_by_key(|used| number(used))?;
        let count = u64::from(number(used)) + 1;
        excess(limit, 0, count, || format!("{} needs {count} {what}", label(used)))
    };
    found.extend(highest(SETS, |used| used.set, "bind groups"));
    found.extend(highest(BINDINGS, |used| used.binding, "binding numbers"));
    found
}

pub fn of_dispatch(entry: &EntryPoint, dispatch: &Dispatch, groups: [u32; 3]) -> Vec<Excess> {
    let sizes =
        entry.bindings.iter().zip(&dispatch.bindings).enumerate().filter_map(|(index, (used, &Range { len, .. }))| {
            if let Some((ty, image)) = used.kind.image().zip(dispatch.descriptors.get(index).and_then(|it| it.image)) {
                let (texture, side) = (image.texture, image.texture.size.into_iter().fold(0, u32::max));
                let what = || format!("{} is the texture {texture}", label(used));
                return excess(SIDES[ty.axes() - 1], index, side.into(), what)
                    .or_else(|| excess(LAYERS, index, texture.layers.into(), what));
            }
            let limit = if used.kind == BindingKind::Uniform { UNIFORM_BYTES } else { STORAGE_BYTES };
            excess(limit, index, len, || format!("{} is bound to {len} bytes", label(used)))
        });
    let counts = groups.into_iter().enumerate().filter_map(|(axis, count)| {
        excess(WORKGROUPS, axis, count.into(), || format!("the dispatch has {count} workgroups along {}", AXES[axis]))
    });
    sizes.chain(counts).collect()
}

fn label(used: &Binding) -> String {
    used.block.name().map_or_else(|| slot(used), |name| format!("{name} ({})", slot(used)))
}

/// Each variable counts as WGSL would lay it out, rounded up to 16 bytes.
fn workgroup_bytes(program: &Program, entry: usize) -> u64 {
    let globals = program.call_trees[entry].globals.iter().filter_map(|&id| program.global(id)?.ok());
    let mut known = FxHashMap::default();
    let shared = globals.filter(|global| global.class == StorageClass::Workgroup);
    shared.map(|global| round_up(layout(program, global.pointee, &mut known).0, 16)).fold(0, u64::saturating_add)
}

/// A type's size and alignment in WGSL.
fn layout(program: &Program, id: Id, known: &mut FxHashMap<Id, (u64, u64)>) -> (u64, u64) {
    if let Some(&found) = known.get(&id) {
        return found;
    }
    let mut row = |element, len: u64| {
        let (size, alignment) = layout(program, element, known);
        (round_up(size, alignment).saturating_mul(len), alignment)
    };
    let found = match program.ty(id) {
        Ok(Type::Scalar(Scalar::Bool)) => (4, 4),
        Ok(&Type::Scalar(Scalar::Unsigned { bits } | Scalar::Signed { bits } | Scalar::Float { bits })) => {
            (u64::from(bits / 8), u64::from(bits / 8))
        }
        Ok(&Type::Vector { element, len }) => {
            let (size, _) = row(element, len.into());
            (size, size.next_power_of_two())
        }
        Ok(&Type::Matrix { column, columns }) => row(column, columns.into()),
        Ok(&Type::Array { element, len }) => row(element, len.unwrap_or(0)),
        Ok(Type::Struct(members)) => {
            let (end, alignment) = members.iter().fold((0, 1), |(end, widest), &member| {
                let (size, alignment) = layout(program, member, known);
                (round_up(end, alignment).saturating_add(size), alignment.max(widest))
            });
            (round_up(end, alignment), alignment)
        }
        // WGSL has no other type in memory. This suits a device address.
        _ => (8, 8),
    };
    known.insert(id, found);
    found
}

fn round_up(bytes: u64, alignment: u64) -> u64 {
    bytes.checked_next_multiple_of(alignment).unwrap_or(u64::MAX)
}
