/* The functions and methods of Direct3D 9 that we replace. A program calls nothing of ours by name, so the hooks follow
 * it from Direct3DCreate9 to its device, and from there to its communication surfaces. */

#include "dll.h"

/* A communication surface is a real one, so that all its other methods work. Its pixel is replaced by this. */
typedef struct Communication {
    Attachment attachment;
    AMDDX9SDICOMMPACKET packet;
} Communication;

static const GUID packet_key = {0x6f1c52d7, 0x3b0e, 0x4a96, {0x9d, 0x41, 0x67, 0x70, 0x75, 0x66, 0x73, 0x0c}};

static Communication *communication_of(IDirect3DSurface9 *surface) {
    Communication *found = NULL;
    IDirect3DSurface9_GetPrivateData(surface, &packet_key, &found, &(DWORD){sizeof found});
    return found;
}

static HRESULT WINAPI get_description(IDirect3DSurface9 *surface, D3DSURFACE_DESC *out) {
    OWNED Communication *communication = communication_of(surface);
    HRESULT result = ORIGINAL(surface, GetDesc)(surface, out);
    if (communication && SUCCEEDED(result))
        out->Format = FOURCC_SDIF;
    return result;
}

static HRESULT WINAPI lock(IDirect3DSurface9 *surface, D3DLOCKED_RECT *out, const RECT *rect, DWORD flags) {
    OWNED Communication *communication = communication_of(surface);
    HRESULT result = ORIGINAL(surface, LockRect)(surface, out, rect, flags);
    if (communication && SUCCEEDED(result)) {
        communication->packet = (AMDDX9SDICOMMPACKET){0};
        *out = (D3DLOCKED_RECT){sizeof communication->packet, &communication->packet};
    }
    return result;
}

static HRESULT WINAPI unlock(IDirect3DSurface9 *surface) {
    OWNED Communication *communication = communication_of(surface);
    OWNED IDirect3DDevice9 *device = NULL;
    HRESULT result = ORIGINAL(surface, UnlockRect)(surface);
    if (!communication || FAILED(result))
        return result;
    AMDDX9SDICOMMPACKET packet = communication->packet;
    if (!packet.pResult)
        return report("UnlockRect", fail(E_INVALIDARG, "the packet's pResult is null"));
    IDirect3DSurface9_GetDevice(surface, &device);
    *packet.pResult = report("SDI command", run_command9(device, &packet));
    return D3D_OK;
}

/* This needs no server. AMD's way of running a command does not look at its result, but at the command's. */
static HRESULT create_communication(IDirect3DDevice9 *device, UINT width, UINT height, D3DPOOL pool,
                                    IDirect3DSurface9 **out) {
    OWNED Communication *communication = NULL;
    OWNED IDirect3DSurface9 *surface = NULL;
    *out = NULL;
    if (width != 1 || height != 1)
        return fail(E_INVALIDARG, "a communication surface is 1 by 1");
    NEW(communication, NULL);
    DIRECT3D("CreateOffscreenPlainSurface",
             ORIGINAL(device, CreateOffscreenPlainSurface)(device, 1, 1, D3DFMT_A8R8G8B8, pool, &surface, NULL));
    DIRECT3D("SetPrivateData", IDirect3DSurface9_SetPrivateData(surface, &packet_key, communication,
                                                                sizeof communication, D3DSPD_IUNKNOWN));
    HOOK(surface, GetDesc, get_description);
    HOOK(surface, LockRect, lock);
    HOOK(surface, UnlockRect, unlock);
    *out = retain(surface);
    return D3D_OK;
}

/* `result` is that of making `*made`. If a BEGIN waits for that surface, it becomes an SDI surface or is released. */
static HRESULT adopt(const char *function, IDirect3DDevice9 *device, D3DPOOL pool, HRESULT result,
                     IDirect3DSurface9 **made) {
    if (FAILED(result) || pool != D3DPOOL_DEFAULT || !awaits_surface9(device))
        return result;
    if (FAILED(result = report(function, attach_surface9(device, *made)))) {
        release_variable(made);
        *made = NULL;
    }
    return result;
}

static HRESULT WINAPI create_plain(IDirect3DDevice9 *device, UINT width, UINT height, D3DFORMAT format, D3DPOOL pool,
                                   IDirect3DSurface9 **out, HANDLE *shared) {
    if (format == FOURCC_SDIF && out)
        return report("CreateOffscreenPlainSurface", create_communication(device, width, height, pool, out));
    HRESULT result = ORIGINAL(device, CreateOffscreenPlainSurface)(device, width, height, format, pool, out, shared);
    return adopt("CreateOffscreenPlainSurface", device, pool, result, out);
}

static HRESULT WINAPI create_target(IDirect3DDevice9 *device, UINT width, UINT height, D3DFORMAT format,
                                    D3DMULTISAMPLE_TYPE samples, DWORD quality, BOOL lockable, IDirect3DSurface9 **out,
                                    HANDLE *shared) {
    HRESULT result =
        ORIGINAL(device, CreateRenderTarget)(device, width, height, format, samples, quality, lockable, out, shared);
    return adopt("CreateRenderTarget", device, D3DPOOL_DEFAULT, result, out);
}

static HRESULT WINAPI create_texture(IDirect3DDevice9 *device, UINT width, UINT height, UINT levels, DWORD usage,
                                     D3DFORMAT format, D3DPOOL pool, IDirect3DTexture9 **out, HANDLE *shared) {
    if (!out || pool != D3DPOOL_DEFAULT || !awaits_surface9(device))
        return ORIGINAL(device, CreateTexture)(device, width, height, levels, usage, format, pool, out, shared);
    *out = NULL;
    if (levels != 1 && !(levels == 0 && usage & D3DUSAGE_AUTOGENMIPMAP))
        return report("CreateTexture", fail(E_INVALIDARG, "an SDI texture has one level"));
    /* Direct3D 9 cannot read a texture back unless it is one or the other. */
    if (!(usage & (D3DUSAGE_RENDERTARGET | D3DUSAGE_DEPTHSTENCIL)))
        usage |= D3DUSAGE_DYNAMIC;
    OWNED IDirect3DTexture9 *texture = NULL;
    OWNED IDirect3DSurface9 *level = NULL;
    TRY(ORIGINAL(device, CreateTexture)(device, width, height, levels, usage, format, pool, &texture, shared));
    TRY(adopt("CreateTexture", device, pool, IDirect3DTexture9_GetSurfaceLevel(texture, 0, &level), &level));
    *out = retain(texture);
    return D3D_OK;
}

static ULONG WINAPI release_device(IDirect3DDevice9 *device) {
    ULONG left = ORIGINAL(device, Release)(device);
    if (left == 0)
        forget_device9(device);
    return left;
}

static HRESULT hook_device(HRESULT result, IDirect3DDevice9 **made) {
    if (SUCCEEDED(result)) {
        HOOK(*made, Release, release_device);
        HOOK(*made, CreateOffscreenPlainSurface, create_plain);
        HOOK(*made, CreateRenderTarget, create_target);
        HOOK(*made, CreateTexture, create_texture);
    }
    return result;
}

static HRESULT WINAPI create_device(IDirect3D9 *direct3d, UINT adapter, D3DDEVTYPE type, HWND window, DWORD flags,
                                    D3DPRESENT_PARAMETERS *present, IDirect3DDevice9 **out) {
    return hook_device(ORIGINAL(direct3d, CreateDevice)(direct3d, adapter, type, window, flags, present, out), out);
}

static HRESULT WINAPI create_device_ex(IDirect3D9Ex *direct3d, UINT adapter, D3DDEVTYPE type, HWND window, DWORD flags,
                                       D3DPRESENT_PARAMETERS *present, D3DDISPLAYMODEEX *mode,
                                       IDirect3DDevice9Ex **out) {
    return hook_device(ORIGINAL(direct3d, CreateDeviceEx)(direct3d, adapter, type, window, flags, present, mode, out),
                       (IDirect3DDevice9 **)out);
}

static HRESULT WINAPI check_format(IDirect3D9 *direct3d, UINT adapter, D3DDEVTYPE type, D3DFORMAT display, DWORD usage,
                                   D3DRESOURCETYPE resource, D3DFORMAT format) {
    if (format == FOURCC_SDIF && resource == D3DRTYPE_SURFACE)
        format = D3DFMT_A8R8G8B8;
    return ORIGINAL(direct3d, CheckDeviceFormat)(direct3d, adapter, type, display, usage, resource, format);
}

static void hook_factory(IDirect3D9 *direct3d) {
    HOOK(direct3d, CreateDevice, create_device);
    HOOK(direct3d, CheckDeviceFormat, check_format);
}

static Detour plain, extended;

static IDirect3D9 *WINAPI create_factory(UINT version) {
    IDirect3D9 *made = ((typeof(&create_factory))suspend_detour(&plain))(version);
    if (made)
        hook_factory(made);
    resume_detour(&plain, !made);
    return made;
}

static HRESULT WINAPI create_factory_ex(UINT version, IDirect3D9Ex **out) {
    HRESULT result = ((typeof(&create_factory_ex))suspend_detour(&extended))(version, out);
    if (SUCCEEDED(result)) {
        hook_factory((IDirect3D9 *)*out);
        HOOK(*out, CreateDeviceEx, create_device_ex);
    }
    resume_detour(&extended, FAILED(result));
    return result;
}

/* The program may load d3d9.dll later, and then gets this one. */
void hook_direct3d9(void) {
    HMODULE module = LoadLibraryA("d3d9.dll");
    start_detour(&plain, GetProcAddress(module, "Direct3DCreate9"), create_factory);
    start_detour(&extended, GetProcAddress(module, "Direct3DCreate9Ex"), create_factory_ex);
}
