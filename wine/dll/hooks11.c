/* The methods of Direct3D 10 and 11 that we replace: the one that sees the marks, and those that copy, since a local or
 * a pinned texture must act as one memory with its surface. */

#include "dll.h"

static HRESULT WINAPI create11(ID3D11Device *device, const D3D11_TEXTURE2D_DESC *description,
                               const D3D11_SUBRESOURCE_DATA *initial, ID3D11Texture2D **out) {
    return create_texture11((CreateTexture2D)ORIGINAL(device, CreateTexture2D), device, description, initial,
                            (void **)out);
}

/* Both versions lay these structures out alike. */
static HRESULT WINAPI create10(ID3D10Device *device, const D3D10_TEXTURE2D_DESC *description,
                               const D3D10_SUBRESOURCE_DATA *initial, ID3D10Texture2D **out) {
    return create_texture11((CreateTexture2D)ORIGINAL(device, CreateTexture2D), device, (const void *)description,
                            (const void *)initial, (void **)out);
}

/* A local source is left as the last wait made it. Pinned memory has no marker, so it may have changed at any time. */
static void before_copy(const char *function, void *to, void *from) {
    OWNED Texture11 *target = texture11_of(to), *source = texture11_of(from);
    if (source && source->kind == PINNED)
        report(function, transfer11(source, REFRESH));
    if (target && target->kind != REMOTE)
        report(function, transfer11(target, REFRESH));
}

static void after_copy(const char *function, void *to) {
    OWNED Texture11 *target = texture11_of(to);
    if (target && target->kind != REMOTE)
        report(function, transfer11(target, MERGE));
}

#define COPY(runs_now, object, method, to, from, ...) \
    do { \
        if (runs_now) \
            before_copy(#method, to, from); \
        ORIGINAL(object, method)(object, to, __VA_ARGS__); \
        if (runs_now) \
            after_copy(#method, to); \
    } while (0)

static BOOL is_immediate(ID3D11DeviceContext *context) {
    return ID3D11DeviceContext_GetType(context) == D3D11_DEVICE_CONTEXT_IMMEDIATE;
}

static void WINAPI copy11(ID3D11DeviceContext *context, ID3D11Resource *to, ID3D11Resource *from) {
    COPY(is_immediate(context), context, CopyResource, to, from, from);
}

static void WINAPI copy_region11(ID3D11DeviceContext *context, ID3D11Resource *to, UINT to_index, UINT x, UINT y, UINT z,
                                 ID3D11Resource *from, UINT from_index, const D3D11_BOX *box) {
    COPY(is_immediate(context), context, CopySubresourceRegion, to, from, to_index, x, y, z, from, from_index, box);
}

static void WINAPI update11(ID3D11DeviceContext *context, ID3D11Resource *to, UINT index, const D3D11_BOX *box,
                            const void *pixels, UINT pitch, UINT depth_pitch) {
    COPY(is_immediate(context), context, UpdateSubresource, to, NULL, index, box, pixels, pitch, depth_pitch);
}

static void WINAPI copy10(ID3D10Device *device, ID3D10Resource *to, ID3D10Resource *from) {
    COPY(TRUE, device, CopyResource, to, from, from);
}

static void WINAPI copy_region10(ID3D10Device *device, ID3D10Resource *to, UINT to_index, UINT x, UINT y, UINT z,
                                 ID3D10Resource *from, UINT from_index, const D3D10_BOX *box) {
    COPY(TRUE, device, CopySubresourceRegion, to, from, to_index, x, y, z, from, from_index, box);
}

static void WINAPI update10(ID3D10Device *device, ID3D10Resource *to, UINT index, const D3D10_BOX *box,
                            const void *pixels, UINT pitch, UINT depth_pitch) {
    COPY(TRUE, device, UpdateSubresource, to, NULL, index, box, pixels, pitch, depth_pitch);
}

void hook_device11(IUnknown *device) {
    OWNED ID3D11Device *eleven = NULL;
    OWNED ID3D11DeviceContext *context = NULL;
    OWNED ID3D10Device *ten = NULL;
    if (SUCCEEDED(IUnknown_QueryInterface(device, &IID_ID3D11Device, (void **)&eleven))) {
        ID3D11Device_GetImmediateContext(eleven, &context);
        HOOK(eleven, CreateTexture2D, create11);
        HOOK(context, CopyResource, copy11);
        HOOK(context, CopySubresourceRegion, copy_region11);
        HOOK(context, UpdateSubresource, update11);
    }
    if (SUCCEEDED(IUnknown_QueryInterface(device, &IID_ID3D10Device, (void **)&ten))) {
        HOOK(ten, CreateTexture2D, create10);
        HOOK(ten, CopyResource, copy10);
        HOOK(ten, CopySubresourceRegion, copy_region10);
        HOOK(ten, UpdateSubresource, update10);
    }
}
