#version 450
// Multiplies and adds, with a value of each kind that a client can set.
layout(local_size_x = 4) in;
layout(constant_id = 7) const int BIAS = 0;
layout(binding = 0) readonly buffer Source { int v[]; } source;
layout(set = 1, binding = 2) buffer Target { int result[]; };
layout(push_constant) uniform Push { float gain; ivec2 shift; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    result[i] = int(float(source.v[i]) * gain) + shift.x + 100 * shift.y + BIAS;
}
