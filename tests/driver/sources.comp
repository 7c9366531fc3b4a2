#version 450
layout(binding = 2) readonly buffer In { uint word; } parts[3];
layout(binding = 5) buffer Out { uint sum; };
layout(set = 1, binding = 0) uniform More { uint more; };

void main() { sum = parts[0].word + parts[1].word + parts[2].word + more; }
