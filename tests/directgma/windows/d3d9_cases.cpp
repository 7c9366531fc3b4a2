/* How atidxx64.dll behaves in Direct3D 9. */

#include <initializer_list>

#include "../../../examples/directgma/windows/nine.h"
#include "cases.h"

#define BEGIN(kind) OK(RunSDICommand(AMD_SDI_CMD_CREATE_SURFACE_##kind##_BEGIN, NULL, 0, NULL, 0))
#define END(kind, out) RunSDICommand(AMD_SDI_CMD_CREATE_SURFACE_##kind##_END, &own, sizeof own, &out, sizeof out)
#define SIGNAL(value) synchronize(AMD_SDI_CMD_SYNC_WRITE_MARKER, other, value)
#define WAIT(value) synchronize(AMD_SDI_CMD_SYNC_WAIT_MARKER, own, value)

enum Sort { OFFSCREEN, TARGET, TEXTURE, TARGET_TEXTURE, DYNAMIC_TEXTURE, SORTS };

static AMDDX9SDISURFACEATTRIBUTES own, other;
static IDirect3DSurface9 *local, *remote;

static IDirect3DSurface9 *surface(int sort, D3DFORMAT format = D3DFMT_A8R8G8B8, UINT width = WIDTH) {
    IDirect3DSurface9 *made;
    IDirect3DTexture9 *whole;
    DWORD usage = sort == TARGET_TEXTURE ? D3DUSAGE_RENDERTARGET : sort == DYNAMIC_TEXTURE ? D3DUSAGE_DYNAMIC : 0;
    if (sort == OFFSCREEN) {
        OK(device->CreateOffscreenPlainSurface(width, HEIGHT, format, D3DPOOL_DEFAULT, &made, NULL));
    } else if (sort == TARGET) {
        OK(device->CreateRenderTarget(width, HEIGHT, format, D3DMULTISAMPLE_NONE, 0, FALSE, &made, NULL));
    } else {
        OK(device->CreateTexture(width, HEIGHT, 1, usage, format, D3DPOOL_DEFAULT, &whole, NULL));
        OK(whole->GetSurfaceLevel(0, &made));
        whole->Release();
    }
    return made;
}

static void make_local(int sort, D3DFORMAT format = D3DFMT_A8R8G8B8, UINT width = WIDTH) {
    BEGIN(LOCAL);
    local = surface(sort, format, width);
    OK(END(LOCAL, own));
}

static void make_remote(int sort, D3DFORMAT format = D3DFMT_A8R8G8B8, UINT width = WIDTH) {
    BEGIN(REMOTE);
    remote = surface(sort, format, width);
    OK(END(REMOTE, other));
}

static IDirect3DSurface9 *in_system_memory(IDirect3DSurface9 *like) {
    D3DSURFACE_DESC shape;
    OK(like->GetDesc(&shape));
    OK(device->CreateOffscreenPlainSurface(shape.Width, HEIGHT, shape.Format, D3DPOOL_SYSTEMMEM, &like, NULL));
    return like;
}

static void send(const void *pixels, UINT row = 4 * WIDTH) {
    IDirect3DSurface9 *copy = in_system_memory(remote);
    D3DLOCKED_RECT locked;
    OK(copy->LockRect(&locked, NULL, 0));
    for (UINT y = 0; y < HEIGHT; y++)
        memcpy((BYTE *)locked.pBits + y * locked.Pitch, (const BYTE *)pixels + y * row, row);
    OK(copy->UnlockRect());
    OK(device->UpdateSurface(copy, NULL, remote, NULL));
    copy->Release();
    OK(SIGNAL(1));
}

static void expect(const void *pixels, UINT row = 4 * WIDTH) {
    IDirect3DSurface9 *copy = in_system_memory(local);
    D3DSURFACE_DESC shape;
    D3DLOCKED_RECT locked;
    OK(WAIT(1));
    OK(local->GetDesc(&shape));
    IDirect3DSurface9 *lockable = shape.Usage & D3DUSAGE_RENDERTARGET ? copy : local;
    if (lockable == copy)
        OK(device->GetRenderTargetData(local, copy));
    OK(lockable->LockRect(&locked, NULL, D3DLOCK_READONLY));
    for (UINT y = 0; y < HEIGHT; y++)
        CHECK(memcmp((BYTE *)locked.pBits + y * locked.Pitch, (const BYTE *)pixels + y * row, row) == 0);
    OK(lockable->UnlockRect());
    copy->Release();
}

CASE(every_sort_of_surface_sends_and_receives) {
    for (int sort = 0; sort < SORTS; sort++) {
        make_local(sort);
        make_remote(sort);
        send(paint(sort));
        expect(paint(sort));
        CHECK(local->Release() == 0 && remote->Release() == 0);
    }
    CHECK(device->Release() == 0);
}

/* The other end is a texture of single bytes, so it shows how rows lie on the bus. */
CASE(formats_and_their_rows) {
    const struct { D3DFORMAT format; UINT pixel; } formats[] = {
        {D3DFMT_A8, 1}, {D3DFMT_L16, 2}, {D3DFMT_R5G6B5, 2}, {D3DFMT_UYVY, 2}, {D3DFMT_YUY2, 2}, {D3DFMT_X8R8G8B8, 4},
        {D3DFMT_A2R10G10B10, 4}, {D3DFMT_R32F, 4}, {D3DFMT_A16B16G16R16F, 8}, {D3DFMT_A32B32G32R32F, 16}};
    for (auto it : formats) {
        UINT row = WIDTH * it.pixel;
        for (int sends = 0; sends <= 1; sends++) {
            make_local(OFFSCREEN, sends ? D3DFMT_L8 : it.format, sends ? row : UINT(WIDTH));
            make_remote(OFFSCREEN, sends ? it.format : D3DFMT_L8, sends ? UINT(WIDTH) : row);
            send(tame_bytes(it.format), row);
            expect(tame_bytes(it.format), row);
        }
    }
}

CASE(a_writer_that_draws_a_part_leaves_the_rest) {
    static uint32_t expected[PIXELS];
    RECT part = {3, 2, 4, 3};
    make_local(TEXTURE);
    make_remote(TEXTURE);
    send(memcpy(expected, paint(1), BYTES));
    make_remote(TARGET);
    OK(device->ColorFill(remote, &part, expected[2 * WIDTH + 3] = 0xff00ff00));
    OK(SIGNAL(1));
    expect(expected);
}

CASE(only_the_first_surface_in_the_default_pool_is_on_the_bus) {
    BEGIN(LOCAL);
    texture(0, D3DPOOL_SYSTEMMEM);
    local = surface(TEXTURE);
    surface(TARGET, D3DFMT_X8R8G8B8, 1)->Release();
    OK(END(LOCAL, own));
    make_remote(TARGET);
    send(paint(1));
    expect(paint(1));
}

CASE(frames_take_no_more_memory) {
    for (int sort : {TEXTURE, TARGET_TEXTURE}) {
        make_local(sort, D3DFMT_A8R8G8B8, (1 << 20) / HEIGHT);
        make_remote(sort, D3DFMT_A8R8G8B8, (1 << 20) / HEIGHT);
        check_that_memory_stays([] { CHECK(SUCCEEDED(SIGNAL(1)) && SUCCEEDED(WAIT(1))); });
    }
}

CASE(the_queries) {
    AMDDX9SDICAPS caps;
    D3DSURFACE_DESC shape;
    OK(direct3d->CheckDeviceFormat(0, D3DDEVTYPE_HAL, D3DFMT_X8R8G8B8, 0, D3DRTYPE_SURFACE, (D3DFORMAT)FOURCC_SDIF));
    OK(surface(OFFSCREEN)->GetDesc(&shape));
    CHECK(shape.Format == D3DFMT_A8R8G8B8);
    OK(device->CreateOffscreenPlainSurface(1, 1, (D3DFORMAT)FOURCC_SDIF, D3DPOOL_DEFAULT, &local, NULL));
    CHECK(SUCCEEDED(local->GetDesc(&shape)) && shape.Format == (D3DFORMAT)FOURCC_SDIF);
    OK(RunSDICommand(AMD_SDI_CMD_GET_CAPS_DATA, NULL, 0, &caps, sizeof caps));
    CHECK(caps.markerSize == 4096);
    make_local(TEXTURE);
    OK(RunSDICommand(AMD_SDI_CMD_QUERY_PHY_ADDRESS_LOCAL, &own, sizeof own, &other, sizeof other));
    CHECK(memcmp(&own, &other, sizeof own) == 0);
}

CASE(an_extended_device) {
    IDirect3D9Ex *extended;
    D3DPRESENT_PARAMETERS present = presentation();
    OK(Direct3DCreate9Ex(D3D_SDK_VERSION, &extended));
    OK(extended->CreateDeviceEx(0, D3DDEVTYPE_HAL, NULL, D3DCREATE_HARDWARE_VERTEXPROCESSING, &present, NULL,
                                (IDirect3DDevice9Ex **)&device));
    case_every_sort_of_surface_sends_and_receives();
}

CASE(bad_calls) {
    IDirect3DTexture9 *made;
    D3DLOCKED_RECT locked;
    REFUSED(device->CreateOffscreenPlainSurface(2, 1, (D3DFORMAT)FOURCC_SDIF, D3DPOOL_DEFAULT, &local, NULL), "1 by 1");
    OK(device->CreateOffscreenPlainSurface(1, 1, (D3DFORMAT)FOURCC_SDIF, D3DPOOL_DEFAULT, &local, NULL));
    OK(local->LockRect(&locked, NULL, 0));
    REFUSED(local->UnlockRect(), "pResult");
    REFUSED(RunSDICommand((AMDDX9SDICMD)9, NULL, 0, NULL, 0), "not an AMD_SDI_CMD");
    REFUSED(RunSDICommand(AMD_SDI_CMD_SYNC_WAIT_MARKER, NULL, 0, NULL, 0), "pInBuf");
    REFUSED(WAIT(0), "no surface with the handle");
    REFUSED(END(LOCAL, own), "no BEGIN");
    BEGIN(LOCAL);
    REFUSED(device->CreateTexture(8, 8, 0, 0, D3DFMT_A8R8G8B8, D3DPOOL_DEFAULT, &made, NULL), "one level");
    REFUSED(device->CreateTexture(8, 8, 1, 0, D3DFMT_DXT1, D3DPOOL_DEFAULT, &made, NULL), "compressed");
    REFUSED(END(LOCAL, own), "no surface was created");
    OK(device->CreateTexture(8, 8, 0, 0, D3DFMT_DXT1, D3DPOOL_DEFAULT, &made, NULL));

    make_local(OFFSCREEN);
    make_remote(OFFSCREEN);
    REFUSED(synchronize(AMD_SDI_CMD_SYNC_WAIT_MARKER, other, 0), "not created as a local");
    REFUSED(synchronize(AMD_SDI_CMD_SYNC_WRITE_MARKER, own, 1), "not created as a remote");
    OK(remote->LockRect(&locked, NULL, 0));
    REFUSED(SIGNAL(1), "is locked");
    OK(remote->UnlockRect());
    send(paint(1));
    expect(paint(1));
}

CASE(the_last_release_takes_a_surface_off_the_bus) {
    D3DPRESENT_PARAMETERS present = presentation();
    make_local(TARGET_TEXTURE);
    make_remote(TEXTURE);
    local->Release();
    CHECK(FAILED(SIGNAL(1)));
    SAID("deleted");
    REFUSED(WAIT(0), "no surface with the handle");
    remote->Release();
    /* This fails while anything holds a surface in the default pool. */
    OK(device->Reset(&present));
    case_every_sort_of_surface_sends_and_receives();
}

int main(int, char **argv) {
    start();
    return run_case(argv[1]);
}
