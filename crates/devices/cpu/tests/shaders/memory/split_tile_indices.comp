// A tile that is indexed by a quotient and a remainder, of numbers that start below 0 and end past the tile.
// buffer 0: @256
// expect 0: 0*8 18 20 22 24 26 28 30 32 34 36 38 40 42 44 46 48 50 52 54 56 58 60 62 64 66 68 70 72 74 76 0*26
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Words { uint words[]; };
shared uint tile[5][6];

void main() {
    uint l = gl_LocalInvocationID.x, u = l - 8u;
    int i = int(u);
    tile[i / 6][i % 6] = l + 1u;
    barrier();
    words[l] = tile[u / 6u][u % 6u] + tile[u / 6u][u - u / 6u * 6u];
}
