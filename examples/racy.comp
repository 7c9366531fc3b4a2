// Reverses 64 numbers, with a bug for the check device to find.
//   gpufs run --device check examples/racy.comp --print result
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Result { uint result[64]; };

shared uint tile[64];

void main() {
    uint id = gl_LocalInvocationIndex;
    tile[id] = id;
    // barrier() belongs here.
    result[id] = tile[63 - id];
}
