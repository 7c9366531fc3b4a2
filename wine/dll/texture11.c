/* The SDI textures of Direct3D 10 and 11, and copying their pixels. Every object of version 10 also has the interfaces
 * of version 11, so only those are used. */

#include "dll.h"

static const GUID attachment_key = {0x6f1c52d7, 0x3b0e, 0x4a96, {0x9d, 0x41, 0x67, 0x70, 0x75, 0x66, 0x73, 0x11}};

static void clean_up_device(void *self) {
    Device11 *device = self;
    gpufs_sdi_Release(device->sdi);
    gpufs_sdi_Release(device->bus);
}

static HRESULT attach_to_device(ID3D11Device *device, Device11 **out) {
    IAmdDxExt *extension;
    if (SUCCEEDED(ID3D11Device_GetPrivateData(device, &attachment_key, &(UINT){sizeof *out}, out)))
        return S_OK;
    OWNED Device11 *made = NULL;
    NEW(made, clean_up_device);
    GPUFS(gpufs_sdi_CreateDevice(&made->bus));
    GPUFS(AmdDxExtCreate11((ID3D11Device *)made->bus, &extension));
    made->sdi = gpufs_sdi_GetExtInterface(extension, AmdDxExtSDIID);
    gpufs_sdi_Release(extension);
    DIRECT3D("SetPrivateData", ID3D11Device_SetPrivateDataInterface(device, &attachment_key, (IUnknown *)made));
    *out = retain(made);
    return S_OK;
}

HRESULT device11_of(void *unknown, Device11 **out) {
    static SRWLOCK lock;
    OWNED ID3D11Device *device = NULL;
    if (!unknown || FAILED(IUnknown_QueryInterface((IUnknown *)unknown, &IID_ID3D11Device, (void **)&device)))
        return fail(E_INVALIDARG, "the device is null, or not of Direct3D 10 or 11");
    AcquireSRWLockExclusive(&lock);
    HRESULT result = attach_to_device(device, out);
    ReleaseSRWLockExclusive(&lock);
    return result;
}

Texture11 *texture11_of(void *unknown) {
    Texture11 *found = NULL;
    OWNED ID3D11Resource *resource = NULL;
    if (!unknown || FAILED(IUnknown_QueryInterface((IUnknown *)unknown, &IID_ID3D11Resource, (void **)&resource)))
        return NULL;
    ID3D11Resource_GetPrivateData(resource, &attachment_key, &(UINT){sizeof found}, &found);
    return found;
}

/* Makes the baseline what the surface holds. */
static HRESULT read_surface(Texture11 *texture) {
    D3DLOCKED_RECT surface;
    GPUFS(gpufs_sdi_LockRect(texture->surface, &surface, NULL, D3DLOCK_READONLY));
    size_t size = (size_t)(texture->pitch = surface.Pitch) * texture->height;
    if (texture->baseline || (texture->baseline = malloc(size)))
        memcpy(texture->baseline, surface.pBits, size);
    GPUFS(gpufs_sdi_UnlockRect(texture->surface));
    return texture->baseline ? S_OK : fail(E_OUTOFMEMORY, "out of memory");
}

/* Reads no further than the first byte that differs, since true initial data may be shorter than a mark. */
static Kind marked_kind(const BYTE *initial) {
    const void *marks[] = {[LOCAL] = AmdDxSDIAlloc, [REMOTE] = AmdDxRemoteSDIAlloc, [PINNED] = AmdDxSDIPinnedAlloc};
    for (Kind kind = LOCAL; initial && kind <= PINNED; kind++)
        for (size_t i = 0; initial[i] == ((const BYTE *)marks[kind])[i];)
            if (++i == sizeof AmdDxSDIAlloc)
                return kind;
    return PLAIN;
}

static void clean_up_texture(void *self) {
    Texture11 *texture = self;
    gpufs_sdi_Release(texture->surface);
    release_variable(&texture->staging);
    free(texture->baseline);
}

/* The staging texture holds the device, and that holds a bound texture. So it goes with the program's last reference. */
static ULONG WINAPI release_texture(IUnknown *object) {
    IUnknown_AddRef(object);
    BOOL is_last = ORIGINAL(object, Release)(object) == 1;
    OWNED Texture11 *texture = is_last ? texture11_of(object) : NULL;
    if (texture) {
        release_variable(&texture->staging);
        texture->staging = NULL;
    }
    return ORIGINAL(object, Release)(object);
}

static HRESULT create_marked(CreateTexture2D create, void *device, const D3D11_TEXTURE2D_DESC *description,
                             const D3D11_SUBRESOURCE_DATA *mark, void **out) {
    OWNED Device11 *own = NULL;
    OWNED Texture11 *texture = NULL;
    OWNED IUnknown *made = NULL;
    OWNED ID3D11Texture2D *owner = NULL;
    *out = NULL;
    if (description->Usage == D3D11_USAGE_IMMUTABLE)
        return fail(E_INVALIDARG, "an SDI texture cannot be immutable");
    TRY(device11_of(device, &own));
    NEW(texture, clean_up_texture);
    texture->kind = marked_kind(mark->pSysMem);
    texture->height = description->Height;
    GPUFS(gpufs_sdi_CreateTexture2D(own->bus, description, mark, &texture->surface));
    /* A remote texture has no pixels until it has addresses. */
    if (texture->kind != REMOTE)
        TRY(read_surface(texture));
    D3D11_SUBRESOURCE_DATA pixels = {texture->baseline, texture->pitch, 0};
    DIRECT3D("CreateTexture2D", create(device, description, texture->baseline ? &pixels : NULL, (void **)&made));
    DIRECT3D("QueryInterface", IUnknown_QueryInterface(made, &IID_ID3D11Texture2D, (void **)&owner));
    texture->owner = owner;
    DIRECT3D("SetPrivateData", ID3D11Texture2D_SetPrivateDataInterface(owner, &attachment_key, (IUnknown *)texture));
    HOOK(made, Release, release_texture);
    *out = retain(made);
    return S_OK;
}

HRESULT create_texture11(CreateTexture2D create, void *device, const D3D11_TEXTURE2D_DESC *description,
                         const D3D11_SUBRESOURCE_DATA *initial, void **out) {
    if (!description || !initial || marked_kind(initial->pSysMem) == PLAIN)
        return create(device, description, initial, out);
    /* With no place for the texture, a program only asks whether the description is valid. */
    if (!out)
        return create(device, description, NULL, NULL);
    return report("CreateTexture2D", create_marked(create, device, description, initial, out));
}

static HRESULT prepare_staging(Texture11 *texture) {
    OWNED ID3D11Device *device = NULL;
    D3D11_TEXTURE2D_DESC description;
    if (texture->staging)
        return S_OK;
    ID3D11Texture2D_GetDevice(texture->owner, &device);
    ID3D11Texture2D_GetDesc(texture->owner, &description);
    description.Usage = D3D11_USAGE_STAGING;
    description.CPUAccessFlags = D3D11_CPU_ACCESS_READ | D3D11_CPU_ACCESS_WRITE;
    description.BindFlags = description.MiscFlags = 0;
    return from_direct3d("CreateTexture2D", ORIGINAL(device, CreateTexture2D)(device, &description, NULL,
                                                                              (ID3D11Texture2D **)&texture->staging));
}

/* Makes the texture what the baseline holds. */
static HRESULT write_texture(Texture11 *texture, ID3D11DeviceContext *context) {
    ID3D11Resource *owner = (ID3D11Resource *)texture->owner;
    D3D11_TEXTURE2D_DESC description;
    D3D11_MAPPED_SUBRESOURCE mapped;
    ID3D11Texture2D_GetDesc(texture->owner, &description);
    if (description.Usage == D3D11_USAGE_DEFAULT) {
        ORIGINAL(context, UpdateSubresource)(context, owner, 0, NULL, texture->baseline, texture->pitch, 0);
        return S_OK;
    }
    TRY(prepare_staging(texture));
    DIRECT3D("Map", ID3D11DeviceContext_Map(context, texture->staging, 0, D3D11_MAP_WRITE, 0, &mapped));
    copy_rows(mapped.pData, mapped.RowPitch, texture->baseline, texture->pitch, texture->pitch, texture->height);
    ID3D11DeviceContext_Unmap(context, texture->staging, 0);
    ORIGINAL(context, CopyResource)(context, owner, texture->staging);
    return S_OK;
}

/* Writes only what the texture has changed and the surface has not, since a peer may be writing the rest. */
static void merge_row(BYTE *surface, const BYTE *drawn, const BYTE *baseline, size_t size) {
    if (memcmp(drawn, baseline, size) == 0)
        return;
    for (size_t i = 0; i < size; i++)
        if (drawn[i] != baseline[i] && surface[i] == baseline[i])
            surface[i] = drawn[i];
}

static HRESULT write_surface(Texture11 *texture, const D3D11_MAPPED_SUBRESOURCE *drawn, BOOL is_whole) {
    D3DLOCKED_RECT surface;
    GPUFS(gpufs_sdi_LockRect(texture->surface, &surface, NULL, is_whole ? D3DLOCK_DISCARD : 0));
    size_t pitch = surface.Pitch;
    if (is_whole)
        copy_rows(surface.pBits, pitch, drawn->pData, drawn->RowPitch, pitch, texture->height);
    else
        for (size_t y = 0; y < texture->height; y++)
            merge_row((BYTE *)surface.pBits + y * pitch, (BYTE *)drawn->pData + y * drawn->RowPitch,
                      texture->baseline + y * pitch, pitch);
    return from_gpufs(gpufs_sdi_UnlockRect(texture->surface));
}

/* Gives the surface what the texture holds. Mapping waits for the commands that draw it. */
static HRESULT read_texture(Texture11 *texture, ID3D11DeviceContext *context, BOOL is_whole) {
    D3D11_MAPPED_SUBRESOURCE drawn;
    TRY(prepare_staging(texture));
    ORIGINAL(context, CopyResource)(context, texture->staging, (ID3D11Resource *)texture->owner);
    DIRECT3D("Map", ID3D11DeviceContext_Map(context, texture->staging, 0, D3D11_MAP_READ, 0, &drawn));
    HRESULT result = write_surface(texture, &drawn, is_whole);
    ID3D11DeviceContext_Unmap(context, texture->staging, 0);
    return result;
}

static HRESULT transfer_locked(Texture11 *texture, ID3D11DeviceContext *context, Transfer transfer) {
    if (transfer == SEND)
        return read_texture(texture, context, TRUE);
    if (transfer == REFRESH) {
        D3DLOCKED_RECT surface;
        GPUFS(gpufs_sdi_LockRect(texture->surface, &surface, NULL, D3DLOCK_READONLY));
        BOOL is_same = memcmp(surface.pBits, texture->baseline, (size_t)texture->pitch * texture->height) == 0;
        GPUFS(gpufs_sdi_UnlockRect(texture->surface));
        if (is_same)
            return S_OK;
    }
    if (transfer != FETCH)
        TRY(read_texture(texture, context, FALSE));
    TRY(read_surface(texture));
    return write_texture(texture, context);
}

HRESULT transfer11(Texture11 *texture, Transfer transfer) {
    OWNED ID3D11Device *device = NULL;
    OWNED ID3D11DeviceContext *context = NULL;
    ID3D11Texture2D_GetDevice(texture->owner, &device);
    ID3D11Device_GetImmediateContext(device, &context);
    AcquireSRWLockExclusive(&texture->lock);
    HRESULT result = transfer_locked(texture, context, transfer);
    ReleaseSRWLockExclusive(&texture->lock);
    return result;
}
