// Push constants with gaps and arrays, those past the end of what was set, and constants of each type.
// push: 7 @16 f32 1.5 2.5 3.5 4.5 u32 10 20 30 u16 40 i8 -5 u8 6 u64 0x100000002
// constants: 0=true 1=-3 2=0.25 3=0x500000006 4=2
// expect: 7*2 f32 1.5 2.5 u32 20 30 41*2 2*2 1*2 0*2
// expect: i32 -3*2 f32 0.25*2 u32 6*2 5*2 9*2 7*2 i32 -30*2
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 2) in;
#include "../common.glsl"
layout(push_constant) uniform Push { uint a; vec4 b; uint c[3]; uint16_t d; int8_t e; uint8_t f; uint64_t g; uint h; };
layout(constant_id = 0) const bool ON = false;
layout(constant_id = 1) const int SIGNED = 1;
layout(constant_id = 2) const float SCALE = 1.0;
layout(constant_id = 3) const uint64_t WIDE = 1ul;
layout(constant_id = 4) const uint COUNT = 1u;
layout(constant_id = 5) const uint KEPT = 9u;
const int DERIVED = ON && COUNT > 1u ? SIGNED * 10 : SIGNED / 2;
shared uint sized[COUNT * 3u + 1u];

void main() {
    put(a); put(b[LOCAL]); put(c[LOCAL + 1u]); put(int(d) + int(e) + int(f)); put(g); put(h);
    put(SIGNED); put(SCALE); put(WIDE); put(KEPT); put(sized.length()); put(DERIVED);
}
