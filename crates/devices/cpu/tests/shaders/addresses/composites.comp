// Whole structs, arrays and matrices of both orders, and vectors that are less aligned than they claim or run off an end.
// push: &0 &1 &0+4 &0-8 &2+8
// buffer 0: f32 1..70
// buffer 1: f32 -1*64
// expect 1: f32 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 -1 33
// buffer 2: f32 0*8
// expect 2: f32 0 0 2 3 4 5 6 7
// expect 3: f32 2 3 4 5 0 0 1 2 66 67 68 69 12 14 16 0 9 10 13 0
// portable: yes
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_scalar_block_layout : require
layout(local_size_x = 2) in;
struct Pair { float a; vec2 b; };
struct Record { float first[10]; mat3x2 m; Pair pairs[5]; };
layout(buffer_reference, scalar, buffer_reference_align = 16) buffer Whole {
    Record record;
    layout(offset = 128, row_major) mat2x3 turned;
};
layout(buffer_reference, scalar, buffer_reference_align = 16) buffer Rows {
    float skipped[10];
    layout(row_major) mat2x3 m;
};
layout(buffer_reference, buffer_reference_align = 16) buffer Vectors { vec4 at[]; };
layout(push_constant) uniform Push { Whole from, to; Vectors odd, early, late; };
layout(binding = 3) buffer Results { vec4 results[5]; };

void main() {
    uint i = gl_LocalInvocationIndex;
    late.at[i] = odd.at[i];
    if (i == 0u) {
        to.record = from.record;
        to.turned = from.turned;
        results[0] = odd.at[0];
        results[1] = early.at[0];
        results[2] = odd.at[16];
    } else {
        results[3] = vec4(Rows(from).m[i], odd.at[17].x);
        results[4] = vec4(from.record.first[7u + i], from.record.first[8u + i], from.record.m[i][0], from.record.m[i][2u * i]);
    }
}
