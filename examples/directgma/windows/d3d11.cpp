/* DirectGMA in a Windows program, with Direct3D 11.
 *
 *     x86_64-w64-mingw32-g++ -static -I .../gpufs-wine/include d3d11.cpp -o d3d11.exe -ld3d11
 *     gpufs directgma -- sh -c 'wine d3d11.exe sink | ./opencl source'
 */

#include "eleven.h"

static ID3D11Texture2D *slots[SLOTS];

static void finish() {
    for (ID3D11Texture2D *slot : slots)
        slot->Release();
    stop();
}

static void sink(uint32_t flipped) {
    AmdDxSDISurfaceAttributes addresses[SLOTS];
    AmdDxSDIQueryAllocInfo local[SLOTS];
    AmdDxLocalSDISurfaceList list = {SLOTS, local};
    start();
    for (int i = 0; i < SLOTS; i++)
        local[i] = {NULL, slots[i] = texture(&AmdDxSDIAlloc), &addresses[i]};
    OK(sdi->MakeResidentSDISurfaces(&list));
    for (const AmdDxSDISurfaceAttributes &it : addresses)
        announce(it.SurfaceBusAddr, it.MarkerBusAddr);

    for (UINT frame = 1; frame <= FRAMES; frame++) {
        CHECK(sdi->WaitMarker11(slots[frame % SLOTS], frame));
        consume(frame, read_back(slots[frame % SLOTS]), flipped);
    }
    finish();
}

static void source() {
    AmdDxSDIAdapterSurfaceInfo remote[SLOTS];
    AmdDxRemoteSDISurfaceList list = {SLOTS, remote};
    start();
    for (int i = 0; i < SLOTS; i++) {
        remote[i] = {NULL, slots[i] = texture(&AmdDxRemoteSDIAlloc), BYTES, 0x1000, {}};
        hear(&remote[i].surfAttrib.SurfaceBusAddr, &remote[i].surfAttrib.MarkerBusAddr);
    }
    OK(sdi->CreateSDIAdapterSurfaces(&list));

    for (UINT frame = 1; frame <= FRAMES; frame++) {
        ID3D11Texture2D *painted = texture(paint(frame));
        AmdDxMarkerInfo marker = {frame, 0};
        await_slot(frame);
        context->CopyResource(slots[frame % SLOTS], painted);
        CHECK(sdi->WriteMarker11(slots[frame % SLOTS], &marker));
        painted->Release();
    }
    finish();
}

int main(int argc, char **argv) { return play(argc, argv, sink, source); }
