// Comes before an HLSL shader that slangc compiles, and gives operators and intrinsics HLSL's meaning.

// slangc inverts the bits of a vector of integers.
vector<bool, N> operator!<let N : int>(vector<int, N> x) { return x == 0; }
vector<bool, N> operator!<let N : int>(vector<uint, N> x) { return x == 0; }

// It compares booleans with instructions that do not take them.
#define GPUFS_COMPARE(OP) bool operator OP(bool a, bool b) { return (int)a OP (int)b; }
GPUFS_COMPARE(<) GPUFS_COMPARE(>) GPUFS_COMPARE(<=) GPUFS_COMPARE(>=)

// In `count *= 0.5` it makes an integer of 0.5 first.
#define GPUFS_ASSIGN_AS(T, U, ASSIGN, OP) \
    T operator ASSIGN(inout T a, U b) { a = (T)((U)a OP b); return a; } \
    vector<T, N> operator ASSIGN<let N : int>(inout vector<T, N> a, vector<U, N> b) \
        { a = (vector<T, N>)((vector<U, N>)a OP b); return a; } \
    vector<T, N> operator ASSIGN<let N : int>(inout vector<T, N> a, U b) \
        { a = (vector<T, N>)((vector<U, N>)a OP b); return a; }
#define GPUFS_ASSIGN(ASSIGN, OP) GPUFS_ASSIGN_AS(int, float, ASSIGN, OP) GPUFS_ASSIGN_AS(uint, float, ASSIGN, OP)
GPUFS_ASSIGN(+=, +) GPUFS_ASSIGN(-=, -) GPUFS_ASSIGN(*=, *) GPUFS_ASSIGN(/=, /) GPUFS_ASSIGN(%=, %)
GPUFS_ASSIGN_AS(int, uint, /=, /) GPUFS_ASSIGN_AS(int, uint, %=, %)

// It gives one answer for a whole vector.
#define GPUFS_EQUAL(T) \
    bool2 WaveActiveAllEqual(T##2 x) { return bool2(WaveActiveAllEqual(x.x), WaveActiveAllEqual(x.y)); } \
    bool3 WaveActiveAllEqual(T##3 x) { return bool3(WaveActiveAllEqual(x.xy), WaveActiveAllEqual(x.z)); } \
    bool4 WaveActiveAllEqual(T##4 x) { return bool4(WaveActiveAllEqual(x.xyz), WaveActiveAllEqual(x.w)); }
GPUFS_EQUAL(bool) GPUFS_EQUAL(int) GPUFS_EQUAL(uint) GPUFS_EQUAL(float) GPUFS_EQUAL(double)
