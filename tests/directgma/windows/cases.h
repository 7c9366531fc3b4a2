/* A program of cases runs the one that its argument names. */

#include <psapi.h>

#define CASE(name) extern "C" __declspec(dllexport) void case_##name()

/* under_wine.py checks that the DLL's latest line on standard error has these words. */
#define SAID(words) (fprintf(stderr, "expected: %s\n", words), fflush(stderr))
#define REFUSED(call, words) (CHECK((call) == E_INVALIDARG), SAID(words))
#define SAME(pixels, expected) CHECK(memcmp(pixels, expected, BYTES) == 0)

static inline int run_case(const char *name) {
    char symbol[128];
    snprintf(symbol, sizeof symbol, "case_%s", name);
    FARPROC body = GetProcAddress(NULL, symbol);
    CHECK(body);
    body();
    return 0;
}

/* Bytes below 0x40 and above 0x0f, so that no float among them is a NaN or a subnormal. */
static inline const BYTE *tame_bytes(UINT seed) {
    static BYTE bytes[16 * PIXELS];
    for (UINT i = 0; i < sizeof bytes; i++)
        bytes[i] = 0x10 + (pixel(seed, i) >> 9) % 0x30;
    return bytes;
}

/* `pass` moves a frame of 4 MiB. Wine takes memory in pieces of 64 MiB. */
template <typename Pass> static void check_that_memory_stays(Pass pass) {
    PROCESS_MEMORY_COUNTERS before, after;
    pass();
    CHECK(GetProcessMemoryInfo(GetCurrentProcess(), &before, sizeof before));
    for (int frame = 0; frame < 48; frame++)
        pass();
    CHECK(GetProcessMemoryInfo(GetCurrentProcess(), &after, sizeof after));
    CHECK(after.WorkingSetSize < before.WorkingSetSize + (96 << 20));
}
