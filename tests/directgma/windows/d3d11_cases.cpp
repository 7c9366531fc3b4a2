/* How atidxx64.dll behaves in Direct3D 10 and 11. `remote` is an import of `local`. */

#include <initializer_list>

#include "../../../examples/directgma/windows/eleven.h"

#include "cases.h"

static ID3D11Texture2D *local, *remote;
static AmdDxSDISurfaceAttributes addresses;
static UINT marker;
static const uint32_t zeroes[PIXELS] = {};

static AmdDxSDISurfaceAttributes addresses_of(ID3D11Texture2D *of) {
    AmdDxSDISurfaceAttributes found;
    AmdDxSDIQueryAllocInfo query = {NULL, of, &found};
    OK(sdi->QuerySDIAllocationAddress(&query));
    return found;
}

static HRESULT import(ID3D11Texture2D *into, AmdDxSDISurfaceAttributes at, UINT size = BYTES) {
    AmdDxSDIAdapterSurfaceInfo info = {NULL, into, size, 0x1000, at};
    AmdDxRemoteSDISurfaceList list = {1, &info};
    return sdi->CreateSDIAdapterSurfaces(&list);
}

static BOOL signal(ID3D11Texture2D *to, UINT offset = 0) {
    AmdDxMarkerInfo info = {++marker, offset};
    return sdi->WriteMarker11(to, &info);
}

static void pass(ID3D11Texture2D *from, ID3D11Texture2D *to) { CHECK(signal(from) && sdi->WaitMarker11(to, marker)); }

static void fill(ID3D11Texture2D *to, const void *pixels) { context->UpdateSubresource(to, 0, NULL, pixels, 4 * WIDTH, 0); }

/* A new import starts with it. */
static const uint32_t *on_the_bus() {
    ID3D11Texture2D *view = texture(AmdDxRemoteSDIAlloc);
    OK(import(view, addresses));
    const uint32_t *pixels = read_back(view);
    view->Release();
    return pixels;
}

static void draw_white(ID3D11Texture2D *to) {
    const float white[] = {1, 1, 1, 1};
    ID3D11RenderTargetView *view;
    OK(device->CreateRenderTargetView(to, NULL, &view));
    context->ClearRenderTargetView(view, white);
    view->Release();
}

static HRESULT create(const void *initial, D3D11_TEXTURE2D_DESC description) {
    D3D11_SUBRESOURCE_DATA data = {initial, WIDTH, 0};
    ID3D11Texture2D *made = local;
    HRESULT result = device->CreateTexture2D(&description, &data, &made);
    CHECK(SUCCEEDED(result) == (made != NULL));
    return result;
}

CASE(a_local_texture_starts_as_zeroes) { SAME(read_back(local), zeroes); }

/* The other end is a texture of single bytes, so it shows how rows lie on the bus. */
CASE(formats_and_their_rows) {
    const struct { DXGI_FORMAT format; UINT pixel; } formats[] = {
        {DXGI_FORMAT_R8_UNORM, 1}, {DXGI_FORMAT_A8_UNORM, 1}, {DXGI_FORMAT_R8G8_UNORM, 2}, {DXGI_FORMAT_R16_FLOAT, 2},
        {DXGI_FORMAT_B5G6R5_UNORM, 2}, {DXGI_FORMAT_R8G8B8A8_UNORM_SRGB, 4}, {DXGI_FORMAT_R8G8B8A8_TYPELESS, 4},
        {DXGI_FORMAT_B8G8R8A8_UNORM, 4}, {DXGI_FORMAT_R10G10B10A2_UINT, 4}, {DXGI_FORMAT_R32_FLOAT, 4},
        {DXGI_FORMAT_R16G16B16A16_FLOAT, 8}, {DXGI_FORMAT_R32G32_UINT, 8}, {DXGI_FORMAT_R32G32B32A32_FLOAT, 16}};
    for (auto it : formats) {
        for (int sends = 0; sends <= 1; sends++) {
            D3D11_TEXTURE2D_DESC typed = frame_description();
            typed.BindFlags = D3D11_BIND_SHADER_RESOURCE;
            D3D11_TEXTURE2D_DESC bytes = typed;
            typed.Format = it.format;
            bytes.Format = DXGI_FORMAT_R8_UINT;
            UINT row = bytes.Width = (typed.Width = WIDTH - 1) * it.pixel;
            ID3D11Texture2D *to = texture(AmdDxSDIAlloc, sends ? bytes : typed);
            ID3D11Texture2D *from = texture(AmdDxRemoteSDIAlloc, sends ? typed : bytes);
            const BYTE *expected = tame_bytes(it.format);
            OK(import(from, addresses_of(to), row * HEIGHT));
            context->UpdateSubresource(from, 0, NULL, expected, row, 0);
            pass(from, to);
            CHECK(memcmp(read_back(to, row), expected, row * HEIGHT) == 0);
        }
    }
}

CASE(dynamic_and_staging_textures) {
    D3D11_TEXTURE2D_DESC dynamic = frame_description(), staging = dynamic;
    dynamic.Usage = D3D11_USAGE_DYNAMIC;
    dynamic.BindFlags = D3D11_BIND_SHADER_RESOURCE;
    dynamic.CPUAccessFlags = D3D11_CPU_ACCESS_WRITE;
    staging.Usage = D3D11_USAGE_STAGING;
    staging.BindFlags = 0;
    staging.CPUAccessFlags = D3D11_CPU_ACCESS_READ;
    for (auto description : {dynamic, staging}) {
        ID3D11Texture2D *to = texture(AmdDxSDIAlloc, description), *from = texture(AmdDxRemoteSDIAlloc, dynamic);
        D3D11_MAPPED_SUBRESOURCE mapped;
        const uint32_t *pixels = paint(1);
        OK(import(from, addresses_of(to)));
        OK(context->Map(from, 0, D3D11_MAP_WRITE_DISCARD, 0, &mapped));
        for (int y = 0; y < HEIGHT; y++)
            memcpy((BYTE *)mapped.pData + y * mapped.RowPitch, pixels + y * WIDTH, 4 * WIDTH);
        context->Unmap(from, 0);
        pass(from, to);
        SAME(read_back(to), pixels);
    }
}

CASE(a_writer_that_draws_a_part_leaves_the_rest) {
    static uint32_t expected[PIXELS];
    fill(remote, memcpy(expected, paint(1), BYTES));
    pass(remote, local);
    ID3D11Texture2D *second = texture(AmdDxRemoteSDIAlloc);
    D3D11_BOX box = {3, 2, 0, 4, 3, 1};
    OK(import(second, addresses));
    context->UpdateSubresource(second, 0, &box, &(expected[2 * WIDTH + 3] = 7), 4, 0);
    pass(second, local);
    SAME(read_back(local), expected);
}

CASE(a_copy_into_a_local_texture_reaches_the_bus) {
    static uint32_t expected[PIXELS];
    D3D11_BOX box = {0, 0, 0, 1, 1, 1};
    context->CopyResource(local, texture(paint(1)));
    SAME(on_the_bus(), paint(1));
    /* No wait has fetched this frame, and the copy must not undo it. */
    fill(remote, memcpy(expected, paint(2), BYTES));
    CHECK(signal(remote));
    context->CopySubresourceRegion(local, 0, 5, 0, 0, texture(zeroes), 0, &box);
    expected[5] = 0;
    CHECK(sdi->WaitMarker11(local, marker));
    SAME(read_back(local), expected);
}

CASE(drawing_on_a_local_texture_is_sent_by_a_sync_and_covered_by_the_next_frame) {
    static uint32_t white[PIXELS];
    AmdDxSDISyncInfo info = {};
    fill(remote, paint(1));
    pass(remote, local);
    draw_white(local);
    OK(sdi->SyncPixelBuffer11(local, &info));
    SAME(on_the_bus(), memset(white, 0xff, BYTES));
    for (int round = 0; round < 2; round++) {
        pass(remote, local);
        SAME(read_back(local), paint(1));
        draw_white(local);
    }
}

CASE(pinned_memory) {
    static uint32_t memory[PIXELS], white[PIXELS];
    AmdDxSDISyncInfo info = {};
    memcpy(memory, paint(1), BYTES);
    OK(sdi->SetPinnedSysMemAddress(memory));
    ID3D11Texture2D *pinned = texture(AmdDxSDIPinnedAlloc);
    SAME(read_back(pinned), paint(1));
    memcpy(memory, paint(2), BYTES);
    SAME(read_back(pinned), paint(2));
    context->CopyResource(pinned, texture(paint(3)));
    SAME(memory, paint(3));
    draw_white(pinned);
    SAME(read_back(pinned), memset(white, 0xff, BYTES));
    OK(sdi->SyncPixelBuffer11(pinned, &info));
    SAME(memory, white);
    memcpy(memory, paint(4), BYTES);
    OK(sdi->SyncPixelBuffer11(pinned, &info));
    draw_white(pinned);
    OK(sdi->SyncPixelBuffer11(pinned, &info));
    SAME(memory, white);
}

CASE(direct3d_10) {
    ID3D10Device *ten;
    ID3D10Texture2D *to, *from, *copy;
    IAmdDxExt *its_extension;
    static uint32_t memory[PIXELS];
    OK(D3D10CreateDevice(NULL, D3D10_DRIVER_TYPE_HARDWARE, NULL, 0, D3D10_SDK_VERSION, &ten));
    OK(((PFNAmdDxExtCreate)driver_function("AmdDxExtCreate"))(ten, &its_extension));
    IAmdDxExtSDI *its_sdi = static_cast<IAmdDxExtSDI *>(its_extension->GetExtInterface(AmdDxExtSDIID));
    D3D10_TEXTURE2D_DESC description = {
        WIDTH, HEIGHT, 1, 1, DXGI_FORMAT_R8G8B8A8_UNORM, {1, 0}, D3D10_USAGE_DEFAULT, D3D10_BIND_SHADER_RESOURCE, 0, 0};
    D3D10_SUBRESOURCE_DATA marks[] = {{AmdDxSDIAlloc, 1, 0}, {AmdDxRemoteSDIAlloc, 1, 0}, {AmdDxSDIPinnedAlloc, 1, 0}};
    OK(its_sdi->SetPinnedSysMemAddress(memory));
    OK(ten->CreateTexture2D(&description, &marks[0], &to));
    OK(ten->CreateTexture2D(&description, &marks[1], &from));
    OK(ten->CreateTexture2D(&description, &marks[2], &copy));

    AmdDxSDISurfaceAttributes its_addresses;
    AmdDxSDIQueryAllocInfo query = {to, NULL, &its_addresses};
    AmdDxSDIAdapterSurfaceInfo info = {from, NULL, BYTES, 0x1000, addresses};
    AmdDxRemoteSDISurfaceList list = {1, &info};
    AmdDxMarkerInfo first = {1, 0};
    OK(its_sdi->QuerySDIAllocationAddress(&query));
    OK(its_sdi->CreateSDIAdapterSurfaces(&list));
    ten->UpdateSubresource(from, 0, NULL, paint(1), 4 * WIDTH, 0);
    CHECK(its_sdi->WriteMarker(from, &first) && sdi->WaitMarker11(local, 1));
    SAME(read_back(local), paint(1));

    ID3D11Texture2D *back = texture(AmdDxRemoteSDIAlloc);
    OK(import(back, its_addresses));
    fill(back, paint(2));
    CHECK(signal(back) && its_sdi->WaitMarker(to, marker));
    ten->CopyResource(copy, to);
    SAME(memory, paint(2));
    CHECK(!its_sdi->WaitMarker11(local, 0));
    SAID("another device's");
}

CASE(either_method_of_the_extension_may_come_first) {
    for (int version_is_first = 0; version_is_first <= 1; version_is_first++) {
        AmdDxExtVersion version = {};
        OK(((PFNAmdDxExtCreate11)driver_function("AmdDxExtCreate11"))(device, &extension));
        if (version_is_first)
            OK(extension->GetVersion(&version));
        CHECK(!extension->GetExtInterface(4));
        SAID("no interface 4");
        CHECK(sdi = static_cast<IAmdDxExtSDI *>(extension->GetExtInterface(AmdDxExtSDIID)));
        OK(extension->GetVersion(&version));
        CHECK(version.majorVersion == 1 && extension->AddRef() == 2 && extension->Release() == 1);
        CHECK(extension->Release() == 0);
        pass(remote, local);
    }
}

/* Under mingw this call looks like MSVC's GetExtInterface(0). */
CASE(a_bad_first_call_does_not_choose_the_layout) {
    OK(((PFNAmdDxExtCreate11)driver_function("AmdDxExtCreate11"))(device, &extension));
    extension->GetVersion(NULL);
    SAID("gpufs: Get");
    CHECK(sdi = static_cast<IAmdDxExtSDI *>(extension->GetExtInterface(AmdDxExtSDIID)));
    pass(remote, local);
}

CASE(bad_calls) {
    IAmdDxExt *none;
    D3D11_TEXTURE2D_DESC good = frame_description(), bad;
    AmdDxSDISyncInfo direction = {};
    AmdDxSDIQueryAllocInfo of_remote = {NULL, remote, &addresses}, of_both = {(ID3D10Resource *)local, local, &addresses};
    REFUSED(((PFNAmdDxExtCreate11)driver_function("AmdDxExtCreate11"))(NULL, &none), "the device is null");
    REFUSED(create(AmdDxSDIAlloc, (bad = good, bad.MipLevels = 0, bad)), "MipLevels");
    REFUSED(create(AmdDxSDIAlloc, (bad = good, bad.Format = DXGI_FORMAT_BC1_UNORM, bad)), "compressed");
    REFUSED(create(AmdDxSDIAlloc, (bad = good, bad.Usage = D3D11_USAGE_IMMUTABLE, bad)), "immutable");
    REFUSED(create(AmdDxSDIAlloc, (bad = good, bad.Usage = D3D11_USAGE_STAGING, bad)), "Direct3D's CreateTexture2D");
    REFUSED(create(AmdDxSDIPinnedAlloc, good), "SetPinnedSysMemAddress");
    REFUSED(sdi->QuerySDIAllocationAddress(&of_remote), "not created as a local");
    REFUSED(sdi->QuerySDIAllocationAddress(&of_both), "only one");
    REFUSED(sdi->MakeResidentSDISurfaces(NULL), "null");
    REFUSED(sdi->CreateSDIAdapterSurfaces(NULL), "null");
    REFUSED(sdi->SyncPixelBuffer11(remote, &direction), "pixel buffer");
    REFUSED(import(texture(NULL), addresses), "AmdDxSDIAlloc");
    REFUSED(import(remote, addresses), "already");
    REFUSED(import(texture(AmdDxRemoteSDIAlloc), addresses, BYTES - 1), "sizeOfSurface");
    CHECK(!signal(texture(AmdDxRemoteSDIAlloc)));
    SAID("no addresses yet");
    CHECK(!signal(remote, 8));
    SAID("offset 0x8");
    CHECK(!signal(local));
    SAID("not created as a remote");
    CHECK(!sdi->WaitMarker11(NULL, 0));
    SAID("null");
    pass(remote, local);
}

CASE(the_last_release_takes_a_texture_off_the_bus) {
    ID3D11ShaderResourceView *view;
    OK(device->CreateShaderResourceView(local, NULL, &view));
    local->Release();
    CHECK(signal(remote));
    view->Release();
    CHECK(!signal(remote));
    SAID("deleted");
    remote->Release();
    stop();
}

CASE(a_bound_texture_does_not_keep_its_device) {
    ID3D11ShaderResourceView *view;
    pass(remote, local);
    OK(device->CreateShaderResourceView(remote, NULL, &view));
    context->PSSetShaderResources(0, 1, &view);
    view->Release();
    CHECK(remote->Release() == 0 && local->Release() == 0);
    stop();
}

CASE(frames_take_no_more_memory) {
    D3D11_TEXTURE2D_DESC large = frame_description();
    large.Width = large.Height = 1024;
    D3D11_TEXTURE2D_DESC staging = large;
    staging.Usage = D3D11_USAGE_STAGING;
    staging.BindFlags = 0;
    staging.CPUAccessFlags = D3D11_CPU_ACCESS_READ;
    for (auto description : {large, staging}) {
        local = texture(AmdDxSDIAlloc, description);
        OK(import(remote = texture(AmdDxRemoteSDIAlloc, large), addresses_of(local), 4 << 20));
        check_that_memory_stays([] { pass(remote, local); });
    }
}

CASE(textures_outlive_the_extension_and_the_library) {
    CHECK(sdi->Release() == 0 && extension->Release() == 0);
    for (int i = 0; i < 3; i++)
        FreeLibrary(GetModuleHandleA("atidxx64.dll"));
    context->CopyResource(local, texture(paint(1)));
    SAME(read_back(local), paint(1));
}

static DWORD WINAPI wait_for_ever(void *) { return sdi->WaitMarker11(local, 99); }

CASE(a_program_may_end_while_a_thread_waits) {
    CHECK(WaitForSingleObject(CreateThread(NULL, 0, wait_for_ever, NULL, 0, NULL), 200) == WAIT_TIMEOUT);
}

int main(int, char **argv) {
    start();
    addresses = addresses_of(local = texture(AmdDxSDIAlloc));
    OK(import(remote = texture(AmdDxRemoteSDIAlloc), addresses));
    return run_case(argv[1]);
}
