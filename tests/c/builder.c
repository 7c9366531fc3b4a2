/* The packet builder against the real hsa.h, with no server. */

#include <hsa/hsa.h>
#include <silk/silk.h>

#include "support.h"

typedef SilkAmdGpuAqlDispatchPacketConfig Config;

#define AT(field, offset) _Static_assert(offsetof(Config, field) == offset, #field)
AT(dimensions, 0);
AT(workgroup_size_x, 2);
AT(workgroup_size_y, 4);
AT(workgroup_size_z, 6);
AT(grid_size_x, 8);
AT(grid_size_y, 12);
AT(grid_size_z, 16);
AT(private_segment_size, 20);
AT(group_segment_size, 24);
AT(max_flat_workgroup_size, 28);
AT(kernel_object, 32);
AT(kernarg_address, 40);
AT(completion_signal, 48);
AT(barrier, 56);
AT(acquire_fence_scope, 60);
AT(release_fence_scope, 64);

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
SAME(sizeof(Config), 72);
SAME(SILK_AMDGPU_AQL_DISPATCH_PACKET_SIZE, sizeof(hsa_kernel_dispatch_packet_t));
SAME(GPUFS_PACKET_SIZE, sizeof(hsa_kernel_dispatch_packet_t));
SAME(SILK_AMDGPU_AQL_FENCE_SCOPE_NONE, HSA_FENCE_SCOPE_NONE);
SAME(SILK_AMDGPU_AQL_FENCE_SCOPE_AGENT, HSA_FENCE_SCOPE_AGENT);
SAME(SILK_AMDGPU_AQL_FENCE_SCOPE_SYSTEM, HSA_FENCE_SCOPE_SYSTEM);
SAME(GPUFS_EQ, HSA_SIGNAL_CONDITION_EQ);
SAME(GPUFS_NE, HSA_SIGNAL_CONDITION_NE);
SAME(GPUFS_LT, HSA_SIGNAL_CONDITION_LT);
SAME(GPUFS_GE, HSA_SIGNAL_CONDITION_GTE);

static hsa_kernel_dispatch_packet_t expected(const Config *config) {
    hsa_kernel_dispatch_packet_t packet;
    memset(&packet, 0, sizeof packet);
    packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH << HSA_PACKET_HEADER_TYPE |
                    (config->barrier != 0) << HSA_PACKET_HEADER_BARRIER |
                    config->acquire_fence_scope << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                    config->release_fence_scope << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
    packet.setup = config->dimensions << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS;
    packet.workgroup_size_x = config->workgroup_size_x;
    packet.workgroup_size_y = config->workgroup_size_y;
    packet.workgroup_size_z = config->workgroup_size_z;
    packet.grid_size_x = config->grid_size_x;
    packet.grid_size_y = config->grid_size_y;
    packet.grid_size_z = config->grid_size_z;
    packet.private_segment_size = config->private_segment_size;
    packet.group_segment_size = config->group_segment_size;
    packet.kernel_object = config->kernel_object;
    packet.kernarg_address = (void *)(uintptr_t)config->kernarg_address;
    packet.completion_signal.handle = config->completion_signal;
    return packet;
}

/* Also checks all 64 bytes, at an odd address, and that their neighbours are left alone. */
static bool builds(const Config *config) {
    uint8_t got[66], want[66];
    memset(got, 0xaa, sizeof got);
    memset(want, 0xaa, sizeof want);
    memset(want + 1, 0, 64);
    bool built = silk_amdgpu_aql_dispatch_packet_build(config, got + 1);
    if (built) {
        hsa_kernel_dispatch_packet_t packet = expected(config);
        memcpy(want + 1, &packet, 64);
    }
    CHECK(memcmp(got, want, sizeof got) == 0);
    return built;
}

static const Config valid = {3, 8, 4, 2, 80, 40, 20, 0, 0, 0, 0, 0, 0, 0, 0, 0};

#define WITH(outcome, ...)                                                                                             \
    do {                                                                                                               \
        Config c = valid;                                                                                              \
        __VA_ARGS__;                                                                                                   \
        CHECK(builds(&c) == outcome);                                                                                  \
    } while (0)

static void check_rules(void) {
    CHECK(builds(&valid) && !builds(NULL));
    CHECK(!silk_amdgpu_aql_dispatch_packet_build(&valid, NULL) && !silk_amdgpu_aql_dispatch_packet_build(NULL, NULL));

    WITH(false, c.dimensions = 0, c.workgroup_size_x = c.workgroup_size_y = c.workgroup_size_z = 1,
         c.grid_size_x = c.grid_size_y = c.grid_size_z = 1);
    WITH(false, c.dimensions = 4);
    WITH(false, c.dimensions = 0x103);

#define AXIS(workgroup, grid)                                                                                          \
    WITH(false, c.workgroup = 0);                                                                                      \
    WITH(false, c.grid = 0);                                                                                           \
    WITH(false, c.grid = c.workgroup = 0);                                                                             \
    WITH(false, c.grid = c.workgroup - 1);                                                                             \
    WITH(true, c.grid = c.workgroup);                                                                                  \
    WITH(true, c.grid = c.workgroup + 1);                                                                              \
    WITH(true, c.grid = 0x10000);                                                                                      \
    WITH(true, c.grid = UINT32_MAX)
    AXIS(workgroup_size_x, grid_size_x);
    AXIS(workgroup_size_y, grid_size_y);
    AXIS(workgroup_size_z, grid_size_z);

    WITH(false, c.dimensions = 2);
    WITH(false, c.dimensions = 2, c.workgroup_size_z = 1);
    WITH(true, c.dimensions = 2, c.grid_size_z = c.workgroup_size_z = 1);
    WITH(false, c.dimensions = 1, c.grid_size_z = c.workgroup_size_z = 1);
    WITH(false, c.dimensions = 1, c.grid_size_z = c.workgroup_size_z = c.workgroup_size_y = 1);
    WITH(false, c.dimensions = 1, c.grid_size_y = c.workgroup_size_y = c.workgroup_size_z = 1);
    WITH(true, c.dimensions = 1, c.grid_size_y = c.grid_size_z = c.workgroup_size_y = c.workgroup_size_z = 1);

#define GROUP(x, y, z)                                                                                                 \
    c.grid_size_x = c.workgroup_size_x = x, c.grid_size_y = c.workgroup_size_y = y,                                    \
    c.grid_size_z = c.workgroup_size_z = z
    WITH(true, c.max_flat_workgroup_size = 64);
    WITH(false, c.max_flat_workgroup_size = 63);
    WITH(true, GROUP(32, 16, 2));
    WITH(false, GROUP(41, 5, 5));
    WITH(true, GROUP(41, 5, 5), c.max_flat_workgroup_size = 1025);
    /* These products are 0 in 16 and in 32 bits. */
    WITH(false, GROUP(256, 256, 1));
    WITH(false, GROUP(2048, 2048, 1024), c.max_flat_workgroup_size = UINT32_MAX);
    WITH(true, GROUP(65535, 65535, 1), c.max_flat_workgroup_size = UINT32_MAX);

    const int32_t bad_scopes[] = {-1, 3, 4, 256, 0x10000, INT32_MIN, INT32_MAX};
    for (size_t i = 0; i < sizeof bad_scopes / sizeof *bad_scopes; i++) {
        WITH(false, c.acquire_fence_scope = bad_scopes[i]);
        WITH(false, c.release_fence_scope = bad_scopes[i]);
    }
}

static void check_random_packets(void) {
    srand(1);
    for (int i = 0; i < 20000; i++) {
        Config c;
        for (size_t byte = 0; byte < sizeof c; byte++)
            ((uint8_t *)&c)[byte] = (uint8_t)rand();
        c.dimensions = 1 + rand() % 3;
        c.barrier *= rand() % 2;
        c.acquire_fence_scope = rand() % 3;
        c.release_fence_scope = rand() % 3;
        c.max_flat_workgroup_size = UINT32_MAX;
        c.workgroup_size_x = 1 + rand() % 1600, c.grid_size_x |= 2048;
        c.workgroup_size_y = 1 + rand() % 1600, c.grid_size_y |= 2048;
        c.workgroup_size_z = 1 + rand() % 1600, c.grid_size_z |= 2048;
        if (c.dimensions < 3)
            c.grid_size_z = c.workgroup_size_z = 1;
        if (c.dimensions < 2)
            c.grid_size_y = c.workgroup_size_y = 1;
        CHECK(builds(&c));
    }
}

int main(void) {
    check_rules();
    check_random_packets();
    CHECK(*gpufs_last_error() == '\0');
    FAILS(gpufs_queue_finish(NULL), INVALID, "queue is null");
    CHECK(builds(&valid) && !builds(NULL) && strcmp(gpufs_last_error(), "queue is null") == 0);
    return 0;
}
