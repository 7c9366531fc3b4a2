/* Direct3D 9's methods, as a C++ program for Windows calls them. */

#include <frames.h>
#include <gpufs_sdi.h>

static HRESULT command(IN LPDIRECT3DDEVICE9 device, IN AMDDX9SDICMD which, IN PBYTE out, IN DWORD size) {
    LPDIRECT3DSURFACE9 surface = NULL;
    D3DLOCKED_RECT locked;
    HRESULT result = device->CreateOffscreenPlainSurface(1, 1, (D3DFORMAT)FOURCC_SDIF, D3DPOOL_DEFAULT, &surface, NULL);
    CHECK(SUCCEEDED(result) && SUCCEEDED(surface->LockRect(&locked, NULL, 0)));
    *(PAMDDX9SDICOMMPACKET)locked.pBits = {'SDIF', &(result = E_FAIL), which, NULL, 0, out, size};
    CHECK(SUCCEEDED(surface->UnlockRect()) && surface->Release() == 0);
    return result;
}

int main() {
    LPDIRECT3DDEVICE9 device;
    LPDIRECT3DTEXTURE9 texture, dummy;
    AMDDX9SDISURFACEATTRIBUTES attributes;
    D3DLOCKED_RECT locked;
    CHECK(gpufs_sdi_CreateDevice(&device) == S_OK);
    CHECK(command(device, AMD_SDI_CMD_CREATE_SURFACE_LOCAL_BEGIN, NULL, 0) == S_OK);
    CHECK(device->CreateTexture(8, 2, 1, D3DUSAGE_RENDERTARGET, D3DFMT_UYVY, D3DPOOL_DEFAULT, &texture, NULL) == S_OK);
    /* On Windows a program draws once here, to a target that is not the local surface. */
    CHECK(device->CreateTexture(1, 1, 1, 0, D3DFMT_L8, D3DPOOL_DEFAULT, &dummy, NULL) == S_OK && !dummy->Release());
    CHECK(command(device, AMD_SDI_CMD_CREATE_SURFACE_LOCAL_END, (PBYTE)&attributes, sizeof attributes) == S_OK);
    CHECK(texture->LockRect(1, &locked, NULL, 0) == E_INVALIDARG && texture->LockRect(0, &locked, NULL, 0) == S_OK);
    memcpy(locked.pBits, "UYVY", 4);
    CHECK(locked.Pitch == 16 && texture->UnlockRect(0) == S_OK);

    gpufs_device *bus;
    gpufs_buffer *view;
    gpufs_bus_address address = {32, attributes.surfaceAddr.surfaceBusAddr, attributes.surfaceAddr.markerBusAddr};
    char bytes[4];
    CHECK(gpufs_device_connect(NULL, NULL, &bus) == GPUFS_OK && gpufs_buffer_window(bus, &address, &view) == GPUFS_OK);
    CHECK(gpufs_buffer_read(view, 0, bytes, 4) == GPUFS_OK && memcmp(bytes, "UYVY", 4) == 0);
}
