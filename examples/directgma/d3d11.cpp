/* DirectGMA in the manner of Direct3D 11.
 *
 *     c++ d3d11.cpp -o d3d11 $(pkg-config --cflags --libs gpufs)
 *     ./d3d11 sink | ./d3d11 source
 */

#include <gpufs_sdi.h>

#include "frames.h"

#define SURE(call) ((call) ? (void)0 : (fprintf(stderr, "%s: %s\n", #call, gpufs_last_error()), exit(1)))
#define OK(call) SURE(SUCCEEDED(call))

static ID3D11Device *device;
static IAmdDxExtSDI *sdi;
static ID3D11Texture2D *slots[SLOTS];

static ID3D11Texture2D *texture(const void *initial) {
    D3D11_TEXTURE2D_DESC description = {WIDTH, HEIGHT, 1, 1, DXGI_FORMAT_R8G8B8A8_UNORM, {1, 0}, 0, 0, 0, 0};
    D3D11_SUBRESOURCE_DATA data = {initial, 4 * WIDTH, 0};
    ID3D11Texture2D *made;
    OK(device->CreateTexture2D(&description, &data, &made));
    return made;
}

static void start() {
    IAmdDxExt *extension;
    OK(gpufs_sdi_CreateDevice(&device));
    OK(AmdDxExtCreate11(device, &extension));
    SURE(sdi = static_cast<IAmdDxExtSDI *>(extension->GetExtInterface(AmdDxExtSDIID)));
    extension->Release();
}

static void sink(uint32_t flipped) {
    static UINT pixels[PIXELS];
    start();
    OK(sdi->SetPinnedSysMemAddress(pixels));
    ID3D11Texture2D *pinned = texture(&AmdDxSDIPinnedAlloc);
    for (auto &slot : slots) {
        AmdDxSDISurfaceAttributes addresses;
        AmdDxSDIQueryAllocInfo query = {nullptr, slot = texture(&AmdDxSDIAlloc), &addresses};
        AmdDxLocalSDISurfaceList list = {1, &query};
        OK(sdi->MakeResidentSDISurfaces(&list));
        announce(addresses.SurfaceBusAddr, addresses.MarkerBusAddr);
    }
    for (UINT frame = 1; frame <= FRAMES; frame++) {
        AmdDxSDISyncInfo direction = {1};
        SURE(sdi->WaitMarker11(slots[frame % SLOTS], frame));
        OK(device->CopyResource(pinned, slots[frame % SLOTS]));
        OK(sdi->SyncPixelBuffer11(pinned, &direction));
        consume(frame, pixels, flipped);
    }
}

static void source() {
    AmdDxSDIAdapterSurfaceInfo remote[SLOTS];
    AmdDxRemoteSDISurfaceList list = {SLOTS, remote};
    start();
    for (int i = 0; i < SLOTS; i++) {
        remote[i] = {nullptr, slots[i] = texture(&AmdDxRemoteSDIAlloc), BYTES, 0x1000, {0, 0}};
        hear(&remote[i].surfAttrib.SurfaceBusAddr, &remote[i].surfAttrib.MarkerBusAddr);
    }
    OK(sdi->CreateSDIAdapterSurfaces(&list));
    for (UINT frame = 1; frame <= FRAMES; frame++) {
        ID3D11Texture2D *painted = texture(paint(frame));
        AmdDxMarkerInfo marker = {frame, 0};
        await_slot(frame);
        OK(device->CopyResource(slots[frame % SLOTS], painted));
        SURE(sdi->WriteMarker11(slots[frame % SLOTS], &marker));
        painted->Release();
    }
}

int main(int argc, char **argv) { return play(argc, argv, sink, source); }
