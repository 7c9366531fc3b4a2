/* A Direct3D 11 device with AMD's SDI extension, got as AMD describes it. */

#include <d3d11.h>

#include <AmdDxExtSDIApi.h>

#include "../frames.h"

#define OK(call) CHECK(SUCCEEDED(call))

static ID3D11Device *device;
static ID3D11DeviceContext *context;
static IAmdDxExt *extension;
static IAmdDxExtSDI *sdi;

/* On Windows, making a device has loaded the driver. */
static inline void *driver_function(const char *name) {
    HMODULE driver = GetModuleHandleA("atidxx64.dll");
    CHECK(driver);
    return (void *)GetProcAddress(driver, name);
}

static inline void start() {
    OK(D3D11CreateDevice(NULL, D3D_DRIVER_TYPE_HARDWARE, NULL, 0, NULL, 0, D3D11_SDK_VERSION, &device, NULL, &context));
    OK(((PFNAmdDxExtCreate11)driver_function("AmdDxExtCreate11"))(device, &extension));
    CHECK(sdi = static_cast<IAmdDxExtSDI *>(extension->GetExtInterface(AmdDxExtSDIID)));
}

static inline void stop() {
    CHECK(sdi->Release() == 0 && extension->Release() == 0);
    context->Release();
    CHECK(device->Release() == 0);
}

static inline D3D11_TEXTURE2D_DESC frame_description() {
    return {WIDTH, HEIGHT, 1, 1, DXGI_FORMAT_R8G8B8A8_UNORM, {1, 0}, D3D11_USAGE_DEFAULT,
            D3D11_BIND_SHADER_RESOURCE | D3D11_BIND_RENDER_TARGET, 0, 0};
}

/* `initial` is pixels, or one of AMD's marks. */
static inline ID3D11Texture2D *texture(const void *initial, D3D11_TEXTURE2D_DESC description = frame_description()) {
    D3D11_SUBRESOURCE_DATA data = {initial, 4 * WIDTH, 0};
    ID3D11Texture2D *made;
    OK(device->CreateTexture2D(&description, initial ? &data : NULL, &made));
    return made;
}

/* Its rows, with no gap between them. */
static inline const uint32_t *read_back(ID3D11Texture2D *from, UINT row = 4 * WIDTH) {
    static uint32_t pixels[4 * PIXELS];
    D3D11_TEXTURE2D_DESC description;
    D3D11_MAPPED_SUBRESOURCE mapped;
    from->GetDesc(&description);
    description.Usage = D3D11_USAGE_STAGING;
    description.CPUAccessFlags = D3D11_CPU_ACCESS_READ;
    description.BindFlags = 0;
    ID3D11Texture2D *staging = texture(NULL, description);
    context->CopyResource(staging, from);
    OK(context->Map(staging, 0, D3D11_MAP_READ, 0, &mapped));
    for (UINT y = 0; y < HEIGHT; y++)
        memcpy((BYTE *)pixels + y * row, (BYTE *)mapped.pData + y * mapped.RowPitch, row);
    context->Unmap(staging, 0);
    staging->Release();
    return pixels;
}
