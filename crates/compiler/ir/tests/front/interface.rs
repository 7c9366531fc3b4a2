//! Reflection and specialization.

use gpufs_spirv::{BindingKind, Interface, Layout, Module, Scalar, Specialization};

use crate::glsl;

fn interface(source: &str, constants: &[(u32, u64)]) -> Interface {
    let specialization = Specialization::from_iter(constants.iter().copied());
    Module::parse(&glsl(source)).unwrap().specialize(&specialization).unwrap().interface().clone()
}

#[test]
fn bindings_are_those_that_the_call_tree_mentions() {
    let source = "layout(constant_id = 0) const bool ON = false;
        layout(set = 1, binding = 0) writeonly buffer Out { uint result; };
        layout(binding = 4) uniform Settings { uint gain; };
        layout(binding = 1) buffer Unused { uint unused; };
        layout(binding = 2) readonly buffer Words { uint word; };
        layout(binding = 2) writeonly buffer Floats { float number; };
        uint scaled() { return gain * word; }
        void main() { result = 1; if (ON) number = scaled(); }";
    let bindings = &interface(source, &[]).entries[0].bindings;
    let seen: Vec<_> = bindings.iter().map(|it| (it.set, it.binding, it.kind, it.readable, it.writable)).collect();
    let (storage, uniform) = (BindingKind::Storage, BindingKind::Uniform);
    assert_eq!(seen, [(0, 2, storage, true, true), (0, 4, uniform, true, false), (1, 0, storage, false, true)]);
}

#[test]
fn constants_size_the_workgroup_and_arrays() {
    let source = "layout(local_size_x_id = 7, local_size_y = 3) in;
        layout(constant_id = 2) const int SIDE = 4;
        layout(binding = 0) buffer Data { float cells[(SIDE - 9) / -2 + (SIDE > 0 ? 1 : 100)]; };
        void main() { cells[0] = 1; }";
    for (constants, width, len) in [(&[][..], 1, 3), (&[(7, 16), (2, -3i32 as u32 as u64)], 16, 106)] {
        let entry = &interface(source, constants).entries[0];
        assert_eq!(entry.workgroup_size, [width, 3, 1]);
        let element = Box::new(Layout::Scalar(Scalar::Float { bits: 32 }));
        assert_eq!(entry.bindings[0].block.members[0].layout, Layout::Array { element, len: Some(len), stride: 4 });
    }
    let constants = interface(source, &[(2, 5)]).constants;
    let seen: Vec<_> = constants.iter().map(|it| (it.id, it.name.as_str(), it.value)).collect();
    assert_eq!(seen, [(2, "SIDE", 5), (7, "", 1)]);
}
