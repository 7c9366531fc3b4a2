/* The SDI surfaces of Direct3D 9, and what its commands do to them. */

#include "dll.h"

#include <sys/queue.h>

static const GUID attachment_key = {0x6f1c52d7, 0x3b0e, 0x4a96, {0x9d, 0x41, 0x67, 0x70, 0x75, 0x66, 0x73, 0x09}};

/* A device has no private data, so these are in a list. One is made at the device's first command. */
typedef struct Device9 {
    LIST_ENTRY(Device9) entry;
    IDirect3DDevice9 *owner;
    gpufs_sdi_device *bus;
    /* Between a BEGIN and the creation of its surface. */
    _Atomic Kind awaited;
} Device9;

typedef struct Surface9 {
    Attachment attachment;
    LIST_ENTRY(Surface9) entry;
    IDirect3DDevice9 *device;
    IDirect3DSurface9 *owner;
    gpufs_sdi_surface *surface;
    Kind kind;
    /* 0 until its END. */
    ULONG64 handle;
    SRWLOCK lock;
} Surface9;

/* The newest are first. */
static LIST_HEAD(, Device9) devices;
static LIST_HEAD(, Surface9) surfaces;
static SRWLOCK lists;

static Device9 *find_device_locked(IDirect3DDevice9 *owner) {
    Device9 *device;
    LIST_FOREACH(device, &devices, entry)
        if (device->owner == owner)
            return device;
    return NULL;
}

static Device9 *find_device(IDirect3DDevice9 *owner) {
    AcquireSRWLockShared(&lists);
    Device9 *device = find_device_locked(owner);
    ReleaseSRWLockShared(&lists);
    return device;
}

static HRESULT device_of(IDirect3DDevice9 *owner, Device9 **out) {
    gpufs_sdi_device *bus;
    if ((*out = find_device(owner)))
        return S_OK;
    GPUFS(gpufs_sdi_CreateDevice(&bus));
    AcquireSRWLockExclusive(&lists);
    if (!(*out = find_device_locked(owner)) && (*out = malloc(sizeof **out))) {
        **out = (Device9){.owner = owner, .bus = bus};
        LIST_INSERT_HEAD(&devices, *out, entry);
        bus = NULL;
    }
    ReleaseSRWLockExclusive(&lists);
    gpufs_sdi_Release(bus);
    return *out ? S_OK : fail(E_OUTOFMEMORY, "out of memory");
}

void forget_device9(IDirect3DDevice9 *owner) {
    AcquireSRWLockExclusive(&lists);
    Device9 *device = find_device_locked(owner);
    if (device) {
        LIST_REMOVE(device, entry);
        gpufs_sdi_Release(device->bus);
        free(device);
    }
    ReleaseSRWLockExclusive(&lists);
}

BOOL awaits_surface9(IDirect3DDevice9 *owner) {
    Device9 *device = find_device(owner);
    return device && device->awaited != PLAIN;
}

static void clean_up_surface(void *self) {
    Surface9 *surface = self;
    AcquireSRWLockExclusive(&lists);
    LIST_REMOVE(surface, entry);
    ReleaseSRWLockExclusive(&lists);
    gpufs_sdi_Release(surface->surface);
}

HRESULT attach_surface9(IDirect3DDevice9 *device, IDirect3DSurface9 *owner) {
    Device9 *own = find_device(device);
    OWNED Surface9 *surface = NULL;
    D3DSURFACE_DESC description;
    DIRECT3D("GetDesc", IDirect3DSurface9_GetDesc(owner, &description));
    if (description.MultiSampleType != D3DMULTISAMPLE_NONE)
        return fail(E_INVALIDARG, "an SDI surface cannot be multisampled");
    NEW(surface, clean_up_surface);
    surface->device = device;
    surface->owner = owner;
    surface->kind = own->awaited;
    AcquireSRWLockExclusive(&lists);
    LIST_INSERT_HEAD(&surfaces, surface, entry);
    ReleaseSRWLockExclusive(&lists);
    GPUFS(gpufs_sdi_CreateSurface(own->bus, description.Width, description.Height, description.Format,
                                  &surface->surface));
    own->awaited = PLAIN;
    return from_direct3d("SetPrivateData", IDirect3DSurface9_SetPrivateData(owner, &attachment_key, surface,
                                                                           sizeof surface, D3DSPD_IUNKNOWN));
}

/* `held` gets a reference to its owner, since another thread may release that during a wait. */
static Surface9 *find_surface(IDirect3DDevice9 *device, ULONG64 handle, IDirect3DSurface9 **held) {
    Surface9 *surface;
    AcquireSRWLockShared(&lists);
    LIST_FOREACH(surface, &surfaces, entry)
        if (surface->device == device && surface->handle == handle)
            break;
    *held = surface ? retain(surface->owner) : NULL;
    ReleaseSRWLockShared(&lists);
    return surface;
}

static HRESULT copy_locked(Surface9 *surface, const D3DLOCKED_RECT *drawn, UINT height, Transfer transfer) {
    D3DLOCKED_RECT bus;
    GPUFS(gpufs_sdi_LockRect(surface->surface, &bus, NULL, transfer == SEND ? D3DLOCK_DISCARD : D3DLOCK_READONLY));
    const D3DLOCKED_RECT *to = transfer == SEND ? &bus : drawn, *from = transfer == SEND ? drawn : &bus;
    copy_rows(to->pBits, to->Pitch, from->pBits, from->Pitch, bus.Pitch, height);
    return from_gpufs(gpufs_sdi_UnlockRect(surface->surface));
}

/* FETCH or SEND. A render target cannot be locked, so it goes by way of system memory. */
static HRESULT transfer_locked(Surface9 *surface, Transfer transfer) {
    OWNED IDirect3DSurface9 *staging = NULL;
    IDirect3DDevice9 *device = surface->device;
    D3DSURFACE_DESC shape;
    D3DLOCKED_RECT drawn;
    DIRECT3D("GetDesc", IDirect3DSurface9_GetDesc(surface->owner, &shape));
    if (shape.Usage & D3DUSAGE_RENDERTARGET)
        DIRECT3D("CreateOffscreenPlainSurface",
                 IDirect3DDevice9_CreateOffscreenPlainSurface(device, shape.Width, shape.Height, shape.Format,
                                                              D3DPOOL_SYSTEMMEM, &staging, NULL));
    if (staging && transfer == SEND)
        DIRECT3D("GetRenderTargetData", IDirect3DDevice9_GetRenderTargetData(device, surface->owner, staging));
    IDirect3DSurface9 *lockable = staging ? staging : surface->owner;
    if (FAILED(IDirect3DSurface9_LockRect(lockable, &drawn, NULL, transfer == SEND ? D3DLOCK_READONLY : 0)))
        return fail(E_INVALIDARG, "the surface is locked");
    HRESULT result = copy_locked(surface, &drawn, shape.Height, transfer);
    IDirect3DSurface9_UnlockRect(lockable);
    if (SUCCEEDED(result) && staging && transfer == FETCH)
        DIRECT3D("UpdateSurface", IDirect3DDevice9_UpdateSurface(device, staging, NULL, surface->owner, NULL));
    return result;
}

static HRESULT transfer9(Surface9 *surface, Transfer transfer) {
    AcquireSRWLockExclusive(&surface->lock);
    HRESULT result = transfer_locked(surface, transfer);
    ReleaseSRWLockExclusive(&surface->lock);
    return result;
}

static HRESULT run_on_the_bus(Device9 *device, const AMDDX9SDICOMMPACKET *packet) {
    gpufs_sdi_surface *surface;
    D3DLOCKED_RECT locked;
    GPUFS(gpufs_sdi_CreateSurface(device->bus, 1, 1, FOURCC_SDIF, &surface));
    HRESULT result = gpufs_sdi_LockRect(surface, &locked, NULL, 0);
    if (SUCCEEDED(result)) {
        AMDDX9SDICOMMPACKET *own = memcpy(locked.pBits, packet, sizeof *packet);
        own->pResult = &result;
        gpufs_sdi_UnlockRect(surface);
    }
    gpufs_sdi_Release(surface);
    return from_gpufs(result);
}

static HRESULT run_end(Device9 *device, const AMDDX9SDICOMMPACKET *packet, Kind kind) {
    OWNED IDirect3DSurface9 *held = NULL;
    Surface9 *surface = find_surface(device->owner, 0, &held);
    if (device->awaited == kind)
        device->awaited = PLAIN;
    TRY(run_on_the_bus(device, packet));
    memcpy(&surface->handle, packet->pOutBuf, sizeof surface->handle);
    return transfer9(surface, FETCH);
}

/* If the packet names no fit surface, libgpufs refuses it and says why. */
static HRESULT run_marker_command(Device9 *device, const AMDDX9SDICOMMPACKET *packet) {
    OWNED IDirect3DSurface9 *held = NULL;
    AMDDX9SDIMARKERINFO info = {0};
    if (packet->pInBuf && packet->dwInBufSize >= sizeof info)
        memcpy(&info, packet->pInBuf, sizeof info);
    Surface9 *surface = info.surfaceHandle ? find_surface(device->owner, info.surfaceHandle, &held) : NULL;
    if (surface && surface->kind == REMOTE && packet->sdiCmd == AMD_SDI_CMD_SYNC_WRITE_MARKER)
        TRY(transfer9(surface, SEND));
    TRY(run_on_the_bus(device, packet));
    return packet->sdiCmd == AMD_SDI_CMD_SYNC_WAIT_MARKER ? transfer9(surface, FETCH) : S_OK;
}

HRESULT run_command9(IDirect3DDevice9 *owner, const AMDDX9SDICOMMPACKET *packet) {
    Device9 *device;
    TRY(device_of(owner, &device));
    switch (packet->sdiCmd) {
    case AMD_SDI_CMD_CREATE_SURFACE_LOCAL_BEGIN:
    case AMD_SDI_CMD_CREATE_SURFACE_REMOTE_BEGIN:
        TRY(run_on_the_bus(device, packet));
        device->awaited = packet->sdiCmd == AMD_SDI_CMD_CREATE_SURFACE_LOCAL_BEGIN ? LOCAL : REMOTE;
        return S_OK;
    case AMD_SDI_CMD_CREATE_SURFACE_LOCAL_END:
        return run_end(device, packet, LOCAL);
    case AMD_SDI_CMD_CREATE_SURFACE_REMOTE_END:
        return run_end(device, packet, REMOTE);
    case AMD_SDI_CMD_SYNC_WAIT_MARKER:
    case AMD_SDI_CMD_SYNC_WRITE_MARKER:
        return run_marker_command(device, packet);
    default:
        return run_on_the_bus(device, packet);
    }
}
