// Large angles lie among small ones, and one is the same in all lanes. The values are from Python's `math`.
// buffer 1: f32 100000000 0.5 -100000000 100001 251 3.40282347e+38 2 52516.4336 1.00000002e+20 -7000000
// expect 0: f32 0.931639027 0.479425539 -0.931639027 -0.821617965 -0.32159386
// expect 0: f32 -0.521876523 0.909297427 1 0.656576678 0.596106836
// expect 0: f32 -0.363385089 0.877582562 -0.363385089 -0.570038525 0.946877705
// expect 0: f32 0.85302104 -0.416146837 -1.62213292e-08 0.754259283 -0.802905125
// expect 0: f32 -2.56377891 0.54630249 2.56377891 1.44133761 -0.33963611
// expect 0: f32 -0.61179795 -2.18503986 -61647229.1 0.870492008 -0.742437454
// expect 0: f32 0.931639027*10
// tolerance: 1e-6
#version 450
layout(local_size_x = 10) in;
layout(binding = 0) buffer Results { float sines[10], cosines[10], tangents[10], first[10]; };
layout(binding = 1) buffer Angles { float angles[]; };

void main() {
    uint i = gl_LocalInvocationIndex;
    sines[i] = sin(angles[i]);
    cosines[i] = cos(angles[i]);
    tangents[i] = tan(angles[i]);
    first[i] = sin(angles[0]);
}
