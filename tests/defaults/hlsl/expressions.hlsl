// The setting of expressions.txt, whose lines become cases.hlsl. With -D FOLDED the operands are constants.
StructuredBuffer<int> input;
RWStructuredBuffer<double> results;
RWStructuredBuffer<uint> words;
RWStructuredBuffer<int> ints;
RWByteAddressBuffer bytes;
groupshared uint tile[4];

static int counter = 0;
int bump() { return ++counter; }

struct Pair {
    int a;
    float2 b;
#ifdef __SLANG__
    [mutating]
#endif
    void grow() { a++; }
    float sum() { return a + b.x; }
};
Pair made(int a) { Pair p = (Pair)0; p.a = a + bump(); return p; }

void twice(float x, out float y) { y = 2 * x; }
void increment(inout int x) { x++; }
void clobber(int x) { x = 0; }
float defaulted(float x, float y = 2, int z = 3.5) { return x * y + z; }
int pick(int x) { return 1; }
int pick(uint x) { return 2; }
int pick(float x) { return 3; }
int tally() { static int n = 5; return n++; }
int sums(int n) { int a[2] = {1, 2}; a[0] += n; return a[0] + a[1]; }
uint first(RWStructuredBuffer<uint> buffer) { return buffer[1]; }

// A case has five results: how many components it has, and those.
static uint start, components;
#define PUT(T) \
    void put(T value) { components++; results[start + components] = (double)value; results[start] = components; } \
    void put(T##2 value) { put(value.x); put(value.y); } \
    void put(T##3 value) { put(value.xy); put(value.z); } \
    void put(T##4 value) { put(value.xy); put(value.zw); }
PUT(bool) PUT(int) PUT(uint) PUT(float) PUT(double)
void put(float2x2 rows) { put(rows[0]); put(rows[1]); }
void begin(uint index) { start = 5 * index; components = 0; counter = 0; }

#ifdef FOLDED
#define OPERAND static const
#define ONE 1
#else
#define OPERAND
#define ONE input[0]
#endif

[numthreads(1, 1, 1)]
void main() {
    OPERAND int i1 = ONE, i3 = 3 * i1, i7 = 7 * i1;
    OPERAND uint u1 = i1, u3 = i3, u7 = i7;
    OPERAND float f3 = i3, f7 = i7, f_half = i1 * 0.5, nan = (f3 - 3) / (f7 - 7);
    OPERAND bool yes = i1 > 0, no = i1 < 0;
    OPERAND float2x2 M = float2x2(f7, 2, 3, 4), N = float2x2(5, 6, f3, 8);
    words[3] = input[0];
#include "cases.hlsl"
}
