// Pointers as numbers, in local and shared arrays, to records of every width, with atomics from several workgroups.
// groups: 4 1 1
// push: &0 &1 &2
// buffer 0: u8 1 0 u16 2 f32 3 f64 4 u8 5 0 u16 6 f32 7 f64 8
// buffer 1: u64 0xffffffff u32 0 0
// expect 1: u64 0x1000000ff u32 255 0
// buffer 2: f64 0*256
// expect 2: f64 10 26 10 26 _*250 10 26
// portable: yes
#version 450
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_atomic_int64 : require
layout(local_size_x = 64) in;
layout(buffer_reference, buffer_reference_align = 8) buffer Record { uint8_t a; uint16_t b; float c; double d; };
layout(buffer_reference, buffer_reference_align = 8) buffer Totals { uint64_t count; uint greatest; };
layout(buffer_reference, buffer_reference_align = 8) buffer Double { double value; };
layout(push_constant) uniform Push { Record records; Totals totals; uint64_t sums; };
shared Record chosen[64];

void main() {
    uint i = gl_GlobalInvocationID.x;
    Record both[2] = Record[](records + 1, records);
    chosen[gl_LocalInvocationIndex ^ 1u] = both[i & 1u];
    barrier();
    Record record = chosen[gl_LocalInvocationIndex];
    Double(sums + 8u * i).value = double(uint(record.a) + uint(record.b)) + record.c + record.d;
    atomicAdd(totals.count, 1ul);
    atomicMax(totals.greatest, i);
}
