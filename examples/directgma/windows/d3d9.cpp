/* DirectGMA in a Windows program, with Direct3D 9. The sink draws from its textures, and the source into its own.
 *
 *     x86_64-w64-mingw32-g++ -static -I .../gpufs-wine/include d3d9.cpp -o d3d9.exe -ld3d9
 *     gpufs directgma -- sh -c './opencl sink | wine d3d9.exe source'
 */

#include "nine.h"

static IDirect3DTexture9 *slots[SLOTS];
static AMDDX9SDISURFACEATTRIBUTES attributes[SLOTS];

static void finish() {
    for (IDirect3DTexture9 *slot : slots)
        slot->Release();
    CHECK(device->Release() == 0);
    direct3d->Release();
}

static void sink(uint32_t flipped) {
    start();
    for (int i = 0; i < SLOTS; i++) {
        OK(RunSDICommand(AMD_SDI_CMD_CREATE_SURFACE_LOCAL_BEGIN, NULL, 0, NULL, 0));
        slots[i] = texture(0);
        /* AMD's driver allocates a texture at its first use. */
        draw(slots[i]);
        OK(RunSDICommand(AMD_SDI_CMD_CREATE_SURFACE_LOCAL_END, NULL, 0, &attributes[i], sizeof *attributes));
        announce(attributes[i].surfaceAddr.surfaceBusAddr, attributes[i].surfaceAddr.markerBusAddr);
    }
    for (UINT frame = 1; frame <= FRAMES; frame++) {
        OK(synchronize(AMD_SDI_CMD_SYNC_WAIT_MARKER, attributes[frame % SLOTS], frame));
        draw(slots[frame % SLOTS]);
        consume(frame, read_back(), flipped);
    }
    finish();
}

static void source() {
    start();
    for (int i = 0; i < SLOTS; i++) {
        hear(&attributes[i].surfaceAddr.surfaceBusAddr, &attributes[i].surfaceAddr.markerBusAddr);
        OK(RunSDICommand(AMD_SDI_CMD_CREATE_SURFACE_REMOTE_BEGIN, &attributes[i], sizeof *attributes, NULL, 0));
        slots[i] = texture(D3DUSAGE_RENDERTARGET);
        OK(RunSDICommand(AMD_SDI_CMD_CREATE_SURFACE_REMOTE_END, NULL, 0, &attributes[i], sizeof *attributes));
    }
    IDirect3DTexture9 *painted = texture(0, D3DPOOL_MANAGED);
    for (UINT frame = 1; frame <= FRAMES; frame++) {
        const uint32_t *pixels = paint(frame);
        IDirect3DSurface9 *target;
        D3DLOCKED_RECT locked;
        OK(painted->LockRect(0, &locked, NULL, 0));
        for (int y = 0; y < HEIGHT; y++)
            memcpy((BYTE *)locked.pBits + y * locked.Pitch, pixels + y * WIDTH, 4 * WIDTH);
        OK(painted->UnlockRect(0));

        await_slot(frame);
        OK(slots[frame % SLOTS]->GetSurfaceLevel(0, &target));
        OK(device->SetRenderTarget(0, target));
        target->Release();
        draw(painted);
        OK(synchronize(AMD_SDI_CMD_SYNC_WRITE_MARKER, attributes[frame % SLOTS], frame));
    }
    painted->Release();
    finish();
}

int main(int argc, char **argv) { return play(argc, argv, sink, source); }
