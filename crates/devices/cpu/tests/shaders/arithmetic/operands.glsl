// Calls `operate` on every pair of 16 values: with both varying, with the second uniform, and with both uniform.
// It needs 16 workgroups of 16.
layout(binding = 1) readonly buffer Operands { T operands[16]; };

void main() {
    operate(operands[LOCAL], operands[(LOCAL + GROUP) % 16u]);
    operate(operands[LOCAL], operands[GROUP]);
    for (uint k = 0u; k < 16u; k++)
        if (k == LOCAL)
            operate(operands[k], operands[GROUP]);
}
