// Float atomics, on numbers whose sums are exact in any order, and atomic loads and stores.
// groups: 4 1 1
// buffer 1: f32 0 0 f64 0 u32 0*80
// expect 1: f32 1580 190 f64 790 u32 1..81
// expect 0: 1..81
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 20) in;
#include "../common.glsl"
#extension GL_EXT_shader_atomic_float : require
#extension GL_KHR_memory_scope_semantics : require
layout(binding = 1) buffer Sums { float sum, copied; double wide_sum; uint own[]; };
shared float partial;

void main() {
    if (LOCAL == 0u) partial = 0.0;
    barrier();
    atomicAdd(sum, float(ID) * 0.5); atomicAdd(wide_sum, double(ID) * 0.25lf); atomicAdd(partial, float(LOCAL));
    barrier();
    atomicExchange(copied, partial);
    atomicStore(own[ID], ID + 1u, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsRelease);
    put(atomicLoad(own[ID], gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquire));
}
