// What most tests start with, once they have declared their workgroup size.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_scalar_block_layout : require
layout(binding = 0) buffer Results { uint results[]; };

const uint SIZE = gl_WorkGroupSize.x * gl_WorkGroupSize.y * gl_WorkGroupSize.z;
#define LOCAL gl_LocalInvocationIndex
#define GROUP ((gl_WorkGroupID.z * gl_NumWorkGroups.y + gl_WorkGroupID.y) * gl_NumWorkGroups.x + gl_WorkGroupID.x)
#define ID (GROUP * SIZE + LOCAL)
#define TOTAL (gl_NumWorkGroups.x * gl_NumWorkGroups.y * gl_NumWorkGroups.z * SIZE)

// An invocation's nth result is the word n * TOTAL + ID.
uint written = 0u;
void put(uint x) { results[written++ * TOTAL + ID] = x; }
void put(int x) { put(uint(x)); }
void put(bool x) { put(uint(x)); }
void put(uvec3 x) { put(x.x); put(x.y); put(x.z); }
void put(uvec4 x) { put(x.xyz); put(x.w); }
void put(uint64_t x) { put(uint(x)); put(uint(x >> 32)); }
void put(float x) { put(floatBitsToUint(x == 0.0 ? 0.0 : x)); }
void put(vec2 x) { put(x.x); put(x.y); }
void put(vec3 x) { put(x.xy); put(x.z); }
void put(vec4 x) { put(x.xyz); put(x.w); }

// The steps that an invocation took, in order.
uint trail = 1u;
void step_to(uint x) { trail = trail * 31u + x; }

// The line of the first check that failed, for tests that work out their own answers a second way.
uint failed_line = 0u;
#define CHECK(holds) { if (!(holds) && failed_line == 0u) failed_line = uint(__LINE__); }

// The expected values of stray accesses come from another device, with GUARDED defined.
#ifdef GUARDED
#define READ(array, i) (uint(i) < uint(array.length()) ? uint(array[i]) : 0u)
#define IF_INSIDE(array, i) if (uint(i) < uint(array.length()))
#else
#define READ(array, i) uint(array[i])
#define IF_INSIDE(array, i)
#endif
