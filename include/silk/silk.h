/* Builds HSA AQL kernel-dispatch packets: see silk_amdgpu_aql_dispatch_packet_build(3). Link with -lgpufs. */

#ifndef SILK_SILK_H
#define SILK_SILK_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SILK_AMDGPU_AQL_DISPATCH_PACKET_SIZE 64

typedef enum SilkAmdGpuAqlFenceScope {
    SILK_AMDGPU_AQL_FENCE_SCOPE_NONE = 0,
    SILK_AMDGPU_AQL_FENCE_SCOPE_AGENT = 1,
    SILK_AMDGPU_AQL_FENCE_SCOPE_SYSTEM = 2
} SilkAmdGpuAqlFenceScope;

typedef struct SilkAmdGpuAqlDispatchPacketConfig {
    uint16_t dimensions;
    uint16_t workgroup_size_x;
    uint16_t workgroup_size_y;
    uint16_t workgroup_size_z;
    uint32_t grid_size_x;
    uint32_t grid_size_y;
    uint32_t grid_size_z;
    uint32_t private_segment_size;
    uint32_t group_segment_size;
    uint32_t max_flat_workgroup_size;
    uint64_t kernel_object;
    uint64_t kernarg_address;
    uint64_t completion_signal;
    uint8_t barrier;
    int32_t acquire_fence_scope;
    int32_t release_fence_scope;
} SilkAmdGpuAqlDispatchPacketConfig;

/* Writes 64 bytes: the packet if the config is valid, and zeroes if it is not. */
bool silk_amdgpu_aql_dispatch_packet_build(const SilkAmdGpuAqlDispatchPacketConfig *config, uint8_t *out_packet);

#ifdef __cplusplus
}
#endif

#endif
