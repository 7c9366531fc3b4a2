#version 450
// Appends a decimal digit to the first word, unless that digit is 0.
layout(binding = 0) buffer Out { uint words[]; };
layout(push_constant) uniform Push { uint digit; };

void main() {
    if (digit != 0) words[0] = 10 * words[0] + digit;
}
