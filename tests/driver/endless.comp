#version 450
layout(binding = 0) volatile buffer Out { uint flag; };

void main() {
    while (flag == 0) {}
}
