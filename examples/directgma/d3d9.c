/* DirectGMA in the manner of Direct3D 9.
 *
 *     cc d3d9.c -o d3d9 $(pkg-config --cflags --libs gpufs)
 *     ./d3d9 sink | ./d3d9 source
 */

#include "d3d9.h"

static LPDIRECT3DDEVICE9 device;
static LPDIRECT3DTEXTURE9 slots[SLOTS];
static AMDDX9SDISURFACEATTRIBUTES attributes[SLOTS];

static void synchronize(AMDDX9SDICMD command, uint32_t frame) {
    AMDDX9SDIMARKERINFO info = {attributes[frame % SLOTS].surfaceHandle, frame, 0};
    OK(RunSDICommand(device, command, &info, sizeof info, NULL, 0));
}

static void sink(uint32_t flipped) {
    OK(gpufs_sdi_CreateDevice(&device));
    for (int i = 0; i < SLOTS; i++) {
        OK(RunSDICommand(device, AMD_SDI_CMD_CREATE_SURFACE_LOCAL_BEGIN, NULL, 0, NULL, 0));
        OK(gpufs_sdi_CreateSurface(device, WIDTH, HEIGHT, D3DFMT_A8B8G8R8, &slots[i]));
        OK(RunSDICommand(device, AMD_SDI_CMD_CREATE_SURFACE_LOCAL_END, NULL, 0, &attributes[i], sizeof *attributes));
        announce(attributes[i].surfaceAddr.surfaceBusAddr, attributes[i].surfaceAddr.markerBusAddr);
    }
    for (uint32_t frame = 1; frame <= FRAMES; frame++) {
        D3DLOCKED_RECT locked;
        synchronize(AMD_SDI_CMD_SYNC_WAIT_MARKER, frame);
        OK(gpufs_sdi_LockRect(slots[frame % SLOTS], &locked, NULL, 0));
        consume(frame, locked.pBits, flipped);
        OK(gpufs_sdi_UnlockRect(slots[frame % SLOTS]));
    }
}

static void source(void) {
    OK(gpufs_sdi_CreateDevice(&device));
    for (int i = 0; i < SLOTS; i++) {
        hear(&attributes[i].surfaceAddr.surfaceBusAddr, &attributes[i].surfaceAddr.markerBusAddr);
        OK(RunSDICommand(device, AMD_SDI_CMD_CREATE_SURFACE_REMOTE_BEGIN, &attributes[i], sizeof *attributes, NULL, 0));
        OK(gpufs_sdi_CreateSurface(device, WIDTH, HEIGHT, D3DFMT_A8B8G8R8, &slots[i]));
        OK(RunSDICommand(device, AMD_SDI_CMD_CREATE_SURFACE_REMOTE_END, NULL, 0, &attributes[i], sizeof *attributes));
    }
    for (uint32_t frame = 1; frame <= FRAMES; frame++) {
        D3DLOCKED_RECT locked;
        await_slot(frame);
        OK(gpufs_sdi_LockRect(slots[frame % SLOTS], &locked, NULL, 0));
        memcpy(locked.pBits, paint(frame), BYTES);
        OK(gpufs_sdi_UnlockRect(slots[frame % SLOTS]));
        synchronize(AMD_SDI_CMD_SYNC_WRITE_MARKER, frame);
    }
}

int main(int argc, char **argv) { return play(argc, argv, sink, source); }
