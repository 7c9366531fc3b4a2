/* IAmdDxExt and IAmdDxExtSDI.
 *
 * They are C++ classes whose vtables start with AddRef, Release and a virtual destructor. That takes one slot under
 * MSVC and two under mingw, so a program's methods start at slot 3 or at slot 4. Its first call tells which. */

#include "dll.h"

typedef struct Interface {
    void *const *methods;
    LONG references;
    Device11 *device;
} Interface;

static void *const sdi_for_msvc[], *const sdi_for_mingw[], *const extension_for_msvc[], *const extension_for_mingw[];

static Interface *new_interface(void *const *methods, Device11 *device) {
    Interface *made = malloc(sizeof *made);
    if (made)
        *made = (Interface){methods, 1, retain(device)};
    return made;
}

static UINT WINAPI add_ref(Interface *self) { return InterlockedIncrement(&self->references); }

static UINT WINAPI release(Interface *self) {
    UINT left = InterlockedDecrement(&self->references);
    if (left == 0) {
        release_variable(&self->device);
        free(self);
    }
    return left;
}

/* Also the destructor, which is protected, so that no program calls it. */
static HRESULT WINAPI not_implemented(void) {
    return report("IAmdDxExt", fail(E_NOTIMPL, "the only methods are GetVersion and GetExtInterface"));
}

/* IAmdDxExtSDI. Each method gives libgpufs its own surfaces in place of the program's resources. */

/* `out` lasts while the program holds the resource. */
static HRESULT operand(void *ten, void *eleven, Texture11 **out) {
    if (!ten == !eleven)
        return fail(E_INVALIDARG, ten ? "only one of pResource10 and pResource11 may be given" : "the resource is null");
    OWNED Texture11 *found = *out = texture11_of(ten ? ten : eleven);
    return found ? S_OK : fail(E_INVALIDARG, "the resource was not created with AmdDxSDIAlloc or one of its kin");
}

static HRESULT query_one(Interface *self, AmdDxSDIQueryAllocInfo *query, BOOL needs_answer) {
    Texture11 *texture;
    if (!query)
        return fail(E_INVALIDARG, "pInfo is null");
    TRY(operand(query->pResource10, query->pResource11, &texture));
    AmdDxSDIQueryAllocInfo own = {NULL, (void *)texture->surface, query->pInfo};
    return from_gpufs(needs_answer ? gpufs_sdi_QuerySDIAllocationAddress(self->device->sdi, &own)
                                   : gpufs_sdi_MakeResidentSDISurfaces(self->device->sdi,
                                                                       &(AmdDxLocalSDISurfaceList){1, &own}));
}

static HRESULT WINAPI query_address(Interface *self, AmdDxSDIQueryAllocInfo *query) {
    return report("QuerySDIAllocationAddress", query_one(self, query, TRUE));
}

static HRESULT WINAPI make_resident(Interface *self, AmdDxLocalSDISurfaceList *list) {
    HRESULT result = list ? S_OK : fail(E_INVALIDARG, "pList is null");
    for (UINT i = 0; SUCCEEDED(result) && i < list->numSurfaces; i++)
        result = query_one(self, list->pInfo ? &list->pInfo[i] : NULL, FALSE);
    return report("MakeResidentSDISurfaces", result);
}

/* `own` has room for the list. */
static HRESULT import_all(Interface *self, const AmdDxRemoteSDISurfaceList *list, AmdDxSDIAdapterSurfaceInfo *own) {
    const AmdDxSDIAdapterSurfaceInfo *given = list->pInfo;
    Texture11 *texture;
    for (UINT i = 0; i < list->numSurfaces; i++) {
        TRY(operand(given[i].pResource10, given[i].pResource11, &texture));
        own[i] = given[i];
        own[i].pResource10 = NULL;
        own[i].pResource11 = (void *)texture->surface;
    }
    GPUFS(gpufs_sdi_CreateSDIAdapterSurfaces(self->device->sdi, &(AmdDxRemoteSDISurfaceList){list->numSurfaces, own}));
    /* Whole textures are sent, so what a program does not draw must be what the receiver has. */
    for (UINT i = 0; i < list->numSurfaces; i++) {
        TRY(operand(given[i].pResource10, given[i].pResource11, &texture));
        TRY(transfer11(texture, FETCH));
    }
    return S_OK;
}

static HRESULT WINAPI create_adapter_surfaces(Interface *self, AmdDxRemoteSDISurfaceList *list) {
    if (!list || (list->numSurfaces && !list->pInfo))
        return report("CreateSDIAdapterSurfaces", fail(E_INVALIDARG, "pList or its pInfo is null"));
    AmdDxSDIAdapterSurfaceInfo *own = calloc(list->numSurfaces, sizeof *own);
    HRESULT result = own ? import_all(self, list, own) : fail(E_OUTOFMEMORY, "out of memory");
    free(own);
    return report("CreateSDIAdapterSurfaces", result);
}

static HRESULT send_and_signal(Interface *self, void *resource, AmdDxMarkerInfo *info) {
    Texture11 *texture;
    TRY(operand(resource, NULL, &texture));
    if (texture->kind == REMOTE)
        TRY(transfer11(texture, SEND));
    return from_gpufs(gpufs_sdi_WriteMarker(self->device->sdi, texture->surface, info) ? S_OK : E_FAIL);
}

static BOOL WINAPI write_marker(Interface *self, void *resource, AmdDxMarkerInfo *info) {
    return SUCCEEDED(report("WriteMarker", send_and_signal(self, resource, info)));
}

static HRESULT wait_and_fetch(Interface *self, void *resource, UINT value) {
    Texture11 *texture;
    TRY(operand(resource, NULL, &texture));
    /* Another thread may release it during the wait. */
    OWNED ID3D11Texture2D *held = retain(texture->owner);
    GPUFS(gpufs_sdi_WaitMarker(self->device->sdi, texture->surface, value) ? S_OK : E_FAIL);
    return transfer11(texture, FETCH);
}

static BOOL WINAPI wait_marker(Interface *self, void *resource, UINT value) {
    return SUCCEEDED(report("WaitMarker", wait_and_fetch(self, resource, value)));
}

static HRESULT WINAPI set_pinned_address(Interface *self, UINT *memory) {
    return report("SetPinnedSysMemAddress", from_gpufs(gpufs_sdi_SetPinnedSysMemAddress(self->device->sdi, memory)));
}

/* AMD does not say which of the two memories is the pixel buffer. A merge is right for either direction. */
static HRESULT merge(Interface *self, void *resource, AmdDxSDISyncInfo *info) {
    Texture11 *texture;
    TRY(operand(resource, NULL, &texture));
    GPUFS(gpufs_sdi_SyncPixelBuffer(self->device->sdi, texture->surface, info));
    return transfer11(texture, MERGE);
}

static HRESULT WINAPI sync_pixel_buffer(Interface *self, void *resource, AmdDxSDISyncInfo *info) {
    return report("SyncPixelBuffer", merge(self, resource, info));
}

/* IAmdDxExt. */

static HRESULT WINAPI get_version(Interface *self, UINT version[2]) {
    if (!version)
        return report("GetVersion", fail(E_INVALIDARG, "pExtVer is null"));
    version[0] = 1;
    version[1] = 0;
    return S_OK;
}

static Interface *WINAPI get_interface(Interface *self, UINT id) {
    if (id == AmdDxExtSDIID)
        return new_interface(self->methods == extension_for_msvc ? sdi_for_msvc : sdi_for_mingw, self->device);
    report("GetExtInterface", fail(E_INVALIDARG, "there is no interface %u, only AmdDxExtSDIID", id));
    return NULL;
}

/* MSVC's GetVersion. */
static HRESULT WINAPI first_call_at_3(Interface *self, UINT version[2]) {
    self->methods = extension_for_msvc;
    return get_version(self, version);
}

/* MSVC's GetExtInterface, whose id is a small number in the register's lower half, or mingw's GetVersion. */
static INT_PTR WINAPI first_call_at_4(Interface *self, UINT_PTR argument) {
    if ((UINT)argument >= 4096) {
        self->methods = extension_for_mingw;
        return get_version(self, (UINT *)argument);
    }
    if ((UINT)argument == AmdDxExtSDIID)
        self->methods = extension_for_msvc;
    return (INT_PTR)get_interface(self, argument);
}

/* mingw's GetExtInterface, or MSVC's IaSetPrimitiveTopology. No topology has the number of AmdDxExtSDIID. */
static Interface *WINAPI first_call_at_5(Interface *self, UINT id) {
    if (id == AmdDxExtSDIID)
        self->methods = extension_for_mingw;
    return get_interface(self, id);
}

#define MSVC_START add_ref, release, not_implemented
#define MINGW_START MSVC_START, not_implemented
/* IaSetPrimitiveTopology, IaGetPrimitiveTopology, SetSingleSampleRead and SetSingleSampleRead11. */
#define OTHER_EXTENSIONS not_implemented, not_implemented, not_implemented, not_implemented
#define SDI_METHODS \
    query_address, make_resident, write_marker, wait_marker, write_marker, wait_marker, create_adapter_surfaces, \
        set_pinned_address, sync_pixel_buffer, sync_pixel_buffer

static void *const sdi_for_msvc[] = {MSVC_START, SDI_METHODS};
static void *const sdi_for_mingw[] = {MINGW_START, SDI_METHODS};
static void *const extension_for_msvc[] = {MSVC_START, get_version, get_interface, OTHER_EXTENSIONS};
static void *const extension_for_mingw[] = {MINGW_START, get_version, get_interface, OTHER_EXTENSIONS};
static void *const extension_at_first[] = {MSVC_START, first_call_at_3, first_call_at_4, first_call_at_5,
                                           OTHER_EXTENSIONS};

static HRESULT create(IUnknown *device, Interface **out) {
    OWNED Device11 *own = NULL;
    if (!out)
        return fail(E_INVALIDARG, "ppExt is null");
    *out = NULL;
    TRY(device11_of(device, &own));
    hook_device11(device);
    return (*out = new_interface(extension_at_first, own)) ? S_OK : fail(E_OUTOFMEMORY, "out of memory");
}

/* AmdDxExtCreate and AmdDxExtCreate11, as atidxx64.spec says. */
HRESULT WINAPI create_extension(IUnknown *device, Interface **out) { return report("AmdDxExtCreate", create(device, out)); }
