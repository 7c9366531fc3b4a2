#version 450
// The negative of any 8-bit video. An array of integers is the frame's own bytes, here four to an invocation.
//
//   ffmpeg -i in.mp4 -f yuv4mpegpipe - | gpufs stream examples/video/negative.comp | ffplay -

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Result { uint result[]; };

void main() {
    uint word = gl_GlobalInvocationID.x;
    if (word < result.length()) result[word] = ~source[word];
}
