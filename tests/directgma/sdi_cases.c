/* How the SDI functions behave. Each case holds over a unix socket and over TCP. */

#include <d3d9.h>

#include "cases.h"

#define REFUSED(call, words) CHECK((call) == E_INVALIDARG && strstr(gpufs_last_error(), words))
#define COMMAND(name, in, out) RunSDICommand(device, AMD_SDI_CMD_##name, &(in), sizeof(in), &(out), sizeof(out))
#define BEGIN(kind) OK(RunSDICommand(device, AMD_SDI_CMD_CREATE_SURFACE_##kind##_BEGIN, NULL, 0, NULL, 0))

static gpufs_sdi_device *device;
static IAmdDxExtSDI *sdi;
static gpufs_sdi_surface *local, *remote;
static AMDDX9SDISURFACEATTRIBUTES own, other, spare;
static gpufs_buffer *view;

static HRESULT texture(const void *initial, gpufs_sdi_surface **out) {
    D3D10_TEXTURE2D_DESC description = {WIDTH, HEIGHT, 1, 1, DXGI_FORMAT_B8G8R8A8_UNORM, {1, 0}, 0, 0, 0, 0};
    return gpufs_sdi_CreateTexture2D(device, &description, &(D3D10_SUBRESOURCE_DATA){initial, WIDTH, 0}, out);
}

static int is_on_the_bus(void) {
    return window(BYTES, own.surfaceAddr.surfaceBusAddr, own.surfaceAddr.markerBusAddr) != NULL;
}

CASE(the_queries) {
    AMDDX9SDICAPS caps;
    AmdDxSDISurfaceAttributes addresses;
    OK(COMMAND(GET_CAPS_DATA, spare, caps));
    CHECK(caps.maxSurfaceSize >= 1 << 27 && caps.markerSize == 4096);
    OK(COMMAND(QUERY_PHY_ADDRESS_LOCAL, own, spare));
    CHECK(memcmp(&own, &spare, sizeof own) == 0);
    OK(gpufs_sdi_QuerySDIAllocationAddress(sdi, &(AmdDxSDIQueryAllocInfo){local, NULL, &addresses}));
    CHECK(memcmp(&addresses, &own.surfaceAddr, sizeof addresses) == 0);
}

CASE(bad_packets) {
    AMDDX9SDIMARKERINFO of_local = {own.surfaceHandle, 1, 0}, misplaced = {other.surfaceHandle, 1, 8}, unknown = {0};
    char small = 0;
    REFUSED(RunSDICommand(device, 9, NULL, 0, NULL, 0), "not an AMD_SDI_CMD");
    REFUSED(COMMAND(GET_CAPS_DATA, small, small), "pOutBuf");
    REFUSED(COMMAND(SYNC_WAIT_MARKER, small, small), "pInBuf");
    REFUSED(COMMAND(SYNC_WAIT_MARKER, unknown, small), "no surface with the handle");
    REFUSED(COMMAND(SYNC_WAIT_MARKER, misplaced, small), "not created as a local");
    REFUSED(COMMAND(SYNC_WRITE_MARKER, of_local, small), "not created as a remote");
    REFUSED(COMMAND(SYNC_WRITE_MARKER, misplaced, small), "offset");
    REFUSED(COMMAND(QUERY_PHY_ADDRESS_LOCAL, other, spare), "not created as a local");
    REFUSED(COMMAND(CREATE_SURFACE_LOCAL_END, small, spare), "no BEGIN");
    BEGIN(LOCAL);
    REFUSED(COMMAND(CREATE_SURFACE_LOCAL_END, small, spare), "no surface was created");

    gpufs_sdi_surface *packet;
    D3DLOCKED_RECT locked;
    HRESULT result = S_OK;
    OK(gpufs_sdi_CreateSurface(device, 1, 1, FOURCC_SDIF, &packet));
    OK(gpufs_sdi_LockRect(packet, &locked, NULL, 0));
    REFUSED(gpufs_sdi_UnlockRect(packet), "pResult");
    for (int is_signed = 0; is_signed <= 1; is_signed++) {
        OK(gpufs_sdi_LockRect(packet, &locked, NULL, 0));
        *(AMDDX9SDICOMMPACKET *)locked.pBits = (AMDDX9SDICOMMPACKET){
            .dwSign = is_signed ? 0x53444946 : 0, .pResult = &result, .sdiCmd = AMD_SDI_CMD_CREATE_SURFACE_LOCAL_BEGIN};
        OK(gpufs_sdi_UnlockRect(packet));
        CHECK(result == (is_signed ? S_OK : E_INVALIDARG));
    }
}

CASE(bad_calls) {
    gpufs_sdi_surface *made;
    D3DLOCKED_RECT locked;
    REFUSED(gpufs_sdi_CreateDevice(NULL), "null");
    REFUSED(gpufs_sdi_CreateSurface(NULL, 1, 1, D3DFMT_L8, &made), "null");
    REFUSED(gpufs_sdi_CreateSurface((void *)local, 1, 1, D3DFMT_L8, &made), "not a device");
    REFUSED(gpufs_sdi_CreateSurface(device, 1, 1, 12345, &made), "D3DFORMAT");
    REFUSED(gpufs_sdi_CreateSurface(device, 0, 1, D3DFMT_L8, &made), "empty");
    REFUSED(gpufs_sdi_CreateSurface(device, -1, -1, D3DFMT_R32F, &made), "2 GiB");
    REFUSED(texture(paint(1), &made), "SysMemPitch");
    REFUSED(texture(AmdDxSDIPinnedAlloc, &made), "SetPinnedSysMemAddress");
    REFUSED(gpufs_sdi_LockRect(local, &locked, &(RECT){-1, 0, 1, 1}, 0), "rectangle");
    REFUSED(gpufs_sdi_UnlockRect(local), "not locked");
    REFUSED(gpufs_sdi_MakeResidentSDISurfaces(sdi, NULL), "null");
    REFUSED(gpufs_sdi_SyncPixelBuffer(sdi, remote, &(AmdDxSDISyncInfo){1}), "pixel buffer");
    OK(gpufs_sdi_CreateSurface(device, 1, 1, D3DFMT_L8, &made));
    REFUSED(gpufs_sdi_CopyResource(made, local), "same width");
    CHECK(!gpufs_sdi_WaitMarker(sdi, made, 0) && !gpufs_sdi_WriteMarker(sdi, remote, NULL));
    OK(gpufs_sdi_LockRect(remote, &locked, NULL, 0));
    REFUSED(gpufs_sdi_LockRect(remote, &locked, NULL, 0), "is locked");
    CHECK(!gpufs_sdi_WriteMarker11(sdi, remote, &(AmdDxMarkerInfo){1, 0}) && get_marker(view) == 0);
}

CASE(a_list_of_remote_surfaces_is_all_or_nothing) {
    AmdDxSDISurfaceAttributes good = {own.surfaceAddr.surfaceBusAddr, own.surfaceAddr.markerBusAddr};
    AmdDxSDIAdapterSurfaceInfo infos[] = {{NULL, NULL, BYTES, 4096, good}, {NULL, NULL, BYTES, 4096, {0x1000, 0x2000}}};
    OK(texture(AmdDxRemoteSDIAlloc, &infos[0].pResource10));
    OK(texture(AmdDxRemoteSDIAlloc, &infos[1].pResource11));
    REFUSED(gpufs_sdi_CreateSDIAdapterSurfaces(sdi, &(AmdDxRemoteSDISurfaceList){2, infos}), "0x1000");
    CHECK(!gpufs_sdi_WriteMarker(sdi, infos[0].pResource10, &(AmdDxMarkerInfo){5, 0}));
    OK(gpufs_sdi_CreateSDIAdapterSurfaces(sdi, &(AmdDxRemoteSDISurfaceList){1, infos}));
    CHECK(gpufs_sdi_WriteMarker(sdi, infos[0].pResource10, &(AmdDxMarkerInfo){5, 0}) && get_marker(view) == 5);
}

CASE(a_locked_rectangle_leaves_the_rest) {
    D3DLOCKED_RECT locked;
    OK(gpufs_sdi_LockRect(remote, &locked, &(RECT){3, 2, 4, 3}, 0));
    CHECK(gpufs_buffer_write(view, 0, "peer", 4) == GPUFS_OK && locked.Pitch == 4 * WIDTH);
    memcpy(locked.pBits, "mine", 4);
    CHECK(holds(view, 4 * (2 * WIDTH + 3), "mine", 4) == is_direct());
    OK(gpufs_sdi_UnlockRect(remote));
    CHECK(holds(view, 0, "peer", 4) && holds(view, 4 * (2 * WIDTH + 3), "mine", 4));
}

CASE(an_unlock_keeps_what_a_peer_wrote_between_the_rows) {
    D3DLOCKED_RECT locked;
    OK(gpufs_sdi_LockRect(remote, &locked, &(RECT){0, 0, 1, 2}, 0));
    CHECK(gpufs_buffer_write(view, 4, "peer", 4) == GPUFS_OK);
    memcpy(locked.pBits, "mine", 4);
    memcpy((char *)locked.pBits + locked.Pitch, "also", 4);
    OK(gpufs_sdi_UnlockRect(remote));
    CHECK(holds(view, 0, "minepeer", 8) && holds(view, 4 * WIDTH, "also", 4));
}

CASE(the_last_release_takes_a_surface_off_the_bus) {
    CHECK(gpufs_sdi_Release(device) == 0 && gpufs_sdi_AddRef(local) == 2);
    CHECK(gpufs_sdi_Release(local) == 1 && is_on_the_bus());
    CHECK(gpufs_sdi_Release(local) == 0 && !is_on_the_bus());
    CHECK(!gpufs_sdi_WriteMarker(sdi, remote, &(AmdDxMarkerInfo){1, 0}) && strstr(gpufs_last_error(), "deleted"));
}

CASE(a_forked_child_has_a_connection_of_its_own) {
    pid_t child = fork();
    if (child == 0) {
        CHECK(!gpufs_sdi_WaitMarker(sdi, local, 0) && strstr(gpufs_last_error(), "forked"));
        gpufs_sdi_Release(local);
        gpufs_sdi_Release(remote);
        BEGIN(REMOTE);
        OK(gpufs_sdi_CreateSurface(device, WIDTH, HEIGHT, D3DFMT_A8R8G8B8, &remote));
        OK(COMMAND(CREATE_SURFACE_REMOTE_END, own, other));
        exit(!gpufs_sdi_WriteMarker(sdi, remote, &(AmdDxMarkerInfo){3, 0}));
    }
    CHECK(gpufs_sdi_WaitMarker(sdi, local, 3) && status_of(child) == 0 && is_on_the_bus());
}

int main(int argc, char **argv) {
    IAmdDxExt *extension;
    PFNAmdDxExtCreate create = (PFNAmdDxExtCreate)dlsym(RTLD_DEFAULT, "AmdDxExtCreate");
    CHECK(argc == 2);
    OK(gpufs_sdi_CreateDevice(&device));
    OK(create(device, &extension));
    CHECK(!gpufs_sdi_GetExtInterface(extension, 5) && (sdi = gpufs_sdi_GetExtInterface(extension, AmdDxExtSDIID)));
    BEGIN(LOCAL);
    OK(gpufs_sdi_CreateSurface(device, WIDTH, HEIGHT, D3DFMT_A8R8G8B8, &local));
    OK(COMMAND(CREATE_SURFACE_LOCAL_END, spare, own));
    BEGIN(REMOTE);
    OK(gpufs_sdi_CreateSurface(device, WIDTH, HEIGHT, D3DFMT_A8R8G8B8, &remote));
    OK(COMMAND(CREATE_SURFACE_REMOTE_END, own, other));
    CHECK(view = window(BYTES, own.surfaceAddr.surfaceBusAddr, own.surfaceAddr.markerBusAddr));
    return run_case(argv[1]);
}
