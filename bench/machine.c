/* Prints what all cores together reach: lanes in a register, vector operations a second, and bytes read a second. */
#define _GNU_SOURCE
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
typedef float Vector __attribute__((vector_size(4 * LANES)));

enum { CHAINS = 12, TURNS = 5000000, ROUNDS = 10, STREAMS = 4 };
static const size_t BYTES = (size_t)512 << 20;
static volatile float opaque = 1;

static double operations(void) {
    double start = omp_get_wtime();
#pragma omp parallel
    {
        Vector chains[CHAINS], factor = (Vector){0} + opaque;
        for (int i = 0; i < CHAINS; i++) chains[i] = (Vector){0} + opaque;
        for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 12
            for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * factor + factor;
        }
        for (int i = 1; i < CHAINS; i++) chains[0] += chains[i];
        for (int lane = 0; lane < LANES; lane++) opaque = chains[0][lane] != 0;
    }
    return (double)CHAINS * TURNS * omp_get_max_threads() / (omp_get_wtime() - start);
}

static double bytes(const Vector *data) {
    size_t len = BYTES / sizeof *data / STREAMS;
    double start = omp_get_wtime();
#pragma omp parallel
    {
        Vector sum = {0};
#pragma omp for
        for (size_t i = 0; i < len; i++) sum += data[i] + data[len + i] + data[2 * len + i] + data[3 * len + i];
        for (int lane = 0; lane < LANES; lane++) opaque = sum[lane] == 0;
    }
    return BYTES / (omp_get_wtime() - start);
}

int main(void) {
    Vector *data = aligned_alloc(2 << 20, BYTES);
    if (!data) return 1;
    madvise(data, BYTES, MADV_HUGEPAGE);
    explicit_bzero(data, BYTES);
    double best[2] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        double rates[2] = {operations(), bytes(data)};
        for (int i = 0; i < 2; i++) best[i] = rates[i] > best[i] ? rates[i] : best[i];
    }
    printf("%d %g %g\n", LANES, best[0], best[1]);
}
