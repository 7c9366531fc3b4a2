// Products of matrices that are not square, and the other operations on matrices.
// groups: 2 1 1
// buffer 1: f32 random*256
// buffer 0: @2184
// crc32 0: 0x54e8f068
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 7) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { mat4 inputs[]; };

mat4 whole(mat4 m) { return mat4(floor(m[0]), floor(m[1]), floor(m[2]), floor(m[3])); }

void main() {
    mat4 m = whole(inputs[ID]), u = whole(inputs[15u - GROUP]);
    mat2x3 a = mat2x3(m);
    mat4x2 b = mat4x2(u);
    mat4x3 product = a * b;
    for (int column = 0; column < 4; column++)
        put(product[column]);
    put(a * u[0].xy); put(u[1].xyz * a); put(transpose(a)[LOCAL % 3u]); put((a * 3.0 - a)[1]);
    put(outerProduct(m[0].xyz, u[1].xy)[1]); put(matrixCompMult(m, u)[GROUP]);
    put(determinant(mat2(m))); put(determinant(mat3(m))); put(determinant(m));
    m[LOCAL % 4u][ID % 3u] = 99.0;
    m[GROUP] = u[LOCAL % 4u];
    put(m * vec4(1, 2, 4, 8)); put(vec2(dmat2(m) * dvec2(1, 3))); put(m == u);
}
