/* A Direct3D 9 device, and SDI commands through its communication surface, as AMD describes them. */

#include <d3d9.h>
#include <gpufs_sdi9.h>

#include "../frames.h"

#define OK(call) CHECK(SUCCEEDED(call))

static IDirect3D9 *direct3d;
static IDirect3DDevice9 *device;

static inline D3DPRESENT_PARAMETERS presentation() {
    D3DPRESENT_PARAMETERS present = {};
    present.BackBufferWidth = WIDTH;
    present.BackBufferHeight = HEIGHT;
    present.BackBufferFormat = D3DFMT_A8R8G8B8;
    present.SwapEffect = D3DSWAPEFFECT_DISCARD;
    present.Windowed = TRUE;
    present.hDeviceWindow = CreateWindowA("static", "", WS_POPUP, 0, 0, WIDTH, HEIGHT, NULL, NULL, NULL, NULL);
    return present;
}

static inline void start() {
    D3DPRESENT_PARAMETERS present = presentation();
    CHECK(direct3d = Direct3DCreate9(D3D_SDK_VERSION));
    OK(direct3d->CreateDevice(0, D3DDEVTYPE_HAL, NULL, D3DCREATE_HARDWARE_VERTEXPROCESSING, &present, &device));
}

static inline HRESULT RunSDICommand(AMDDX9SDICMD command, void *in, DWORD in_size, void *out, DWORD out_size) {
    IDirect3DSurface9 *surface;
    D3DLOCKED_RECT locked;
    HRESULT result = E_FAIL;
    OK(device->CreateOffscreenPlainSurface(1, 1, (D3DFORMAT)FOURCC_SDIF, D3DPOOL_DEFAULT, &surface, NULL));
    OK(surface->LockRect(&locked, NULL, 0));
    *(PAMDDX9SDICOMMPACKET)locked.pBits = {FOURCC_SDIF, &result, command, (PBYTE)in, in_size, (PBYTE)out, out_size};
    OK(surface->UnlockRect());
    surface->Release();
    return result;
}

static inline HRESULT synchronize(AMDDX9SDICMD command, const AMDDX9SDISURFACEATTRIBUTES &surface, UINT value) {
    AMDDX9SDIMARKERINFO info = {surface.surfaceHandle, value, 0};
    return RunSDICommand(command, &info, sizeof info, NULL, 0);
}

static inline IDirect3DTexture9 *texture(DWORD usage, D3DPOOL pool = D3DPOOL_DEFAULT) {
    IDirect3DTexture9 *made;
    OK(device->CreateTexture(WIDTH, HEIGHT, 1, usage, D3DFMT_A8R8G8B8, pool, &made, NULL));
    return made;
}

/* Covers the render target with the texture, texel for pixel. */
static inline void draw(IDirect3DTexture9 *from) {
    const float right = WIDTH - 0.5f, bottom = HEIGHT - 0.5f;
    const float corners[4][6] = {
        {-0.5f, -0.5f, 0, 1, 0, 0}, {right, -0.5f, 0, 1, 1, 0}, {-0.5f, bottom, 0, 1, 0, 1}, {right, bottom, 0, 1, 1, 1}};
    OK(device->SetFVF(D3DFVF_XYZRHW | D3DFVF_TEX1));
    OK(device->SetTexture(0, from));
    OK(device->BeginScene());
    OK(device->DrawPrimitiveUP(D3DPT_TRIANGLESTRIP, 2, corners, sizeof *corners));
    OK(device->EndScene());
    OK(device->SetTexture(0, NULL));
}

/* What the render target shows. */
static inline const uint32_t *read_back() {
    static uint32_t pixels[PIXELS];
    IDirect3DSurface9 *target, *copy;
    D3DLOCKED_RECT locked;
    OK(device->GetRenderTarget(0, &target));
    OK(device->CreateOffscreenPlainSurface(WIDTH, HEIGHT, D3DFMT_A8R8G8B8, D3DPOOL_SYSTEMMEM, &copy, NULL));
    OK(device->GetRenderTargetData(target, copy));
    OK(copy->LockRect(&locked, NULL, D3DLOCK_READONLY));
    for (int y = 0; y < HEIGHT; y++)
        memcpy(pixels + y * WIDTH, (BYTE *)locked.pBits + y * locked.Pitch, 4 * WIDTH);
    OK(copy->UnlockRect());
    copy->Release();
    target->Release();
    return pixels;
}
