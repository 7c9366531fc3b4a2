/* atidxx64.dll: DirectGMA on real Direct3D devices, under Wine.
 *
 * It is Winelib code, so it calls both Direct3D and libgpufs. Each SDI texture has a surface of libgpufs attached, and
 * libgpufs checks and runs every SDI call. What is left to do here is to copy pixels between the two. */

#define COBJMACROS
#define CONST_VTABLE
#include <windows.h>

#include <gpufs_sdi.h>
#include <stdlib.h>
#include <string.h>

typedef enum Kind { PLAIN, LOCAL, REMOTE, PINNED } Kind;

static inline void copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t row, UINT height) {
    for (size_t y = 0; y < height; y++)
        memcpy((BYTE *)to + y * to_pitch, (const BYTE *)from + y * from_pitch, row);
}

/* error.c. Each passes a result on. The first three note the cause of a failure, and `report` prints it. */
HRESULT fail(HRESULT result, const char *format, ...) __attribute__((format(printf, 2, 3)));
HRESULT from_gpufs(HRESULT result);
HRESULT from_direct3d(const char *call, HRESULT result);
HRESULT report(const char *function, HRESULT result);

#define TRY(call) do { HRESULT tried = (call); if (FAILED(tried)) return tried; } while (0)
#define GPUFS(call) TRY(from_gpufs(call))
#define DIRECT3D(name, call) TRY(from_direct3d(name, call))

/* attachment.c. An attachment is a COM object that starts a larger structure. As a Direct3D object's private data, it
 * lives as long as that does. It holds no reference to that object, which would then live for ever. */
typedef struct Attachment {
    IUnknown unknown;
    LONG references;
    void (*clean_up)(void *self);
} Attachment;

/* Zeroes, with one reference. Null if there is no memory. */
void *new_attachment(size_t size, void (*clean_up)(void *self));
/* For any COM object. The first gives it back with one more reference, and the second takes null too. */
void *retain(void *object);
void release_variable(void *variable);

/* For a pointer to a COM object or an attachment, or null, which is released at the end of its scope. */
#define OWNED __attribute__((cleanup(release_variable)))
#define NEW(variable, clean_up) \
    TRY((variable = new_attachment(sizeof *variable, clean_up)) ? S_OK : fail(E_OUTOFMEMORY, "out of memory"))

/* hook.c. A method is replaced in its vtable, and so for all objects of the class. */
void hook_slot(void *const *slot, void *replacement);
void *original_in(void *const *slot);

#define ORIGINAL(object, method) ((typeof((object)->lpVtbl->method))original_in(SLOT(object, method)))
#define SLOT(object, method) ((void *const *)&(object)->lpVtbl->method)
/* The conditional checks the replacement's type. */
#define HOOK(object, method, replacement) hook_slot(SLOT(object, method), 1 ? replacement : (object)->lpVtbl->method)

/* A function's first instructions are replaced by a jump. The replacement puts them back in order to call it, and then
 * says whether it wants the next call too. */
typedef struct Detour {
    void *function, *replacement;
    BYTE start[12];
    SRWLOCK lock;
} Detour;

void start_detour(Detour *detour, void *function, void *replacement);
void *suspend_detour(Detour *detour);
void resume_detour(Detour *detour, BOOL is_wanted);

/* texture11.c: the SDI textures of Direct3D 10 and 11. A device or a resource may be of either version. */
typedef struct Device11 {
    Attachment attachment;
    gpufs_sdi_device *bus;
    IAmdDxExtSDI *sdi;
} Device11;

typedef struct Texture11 {
    Attachment attachment;
    ID3D11Texture2D *owner;
    gpufs_sdi_surface *surface;
    Kind kind;
    SRWLOCK lock;
    UINT pitch, height;
    /* What the texture and the surface last had in common, which tells each side's writes from the other's. */
    BYTE *baseline;
    /* Made at its first use, and kept: with one for each copy, Wine 8 would grow by a frame at every frame. */
    ID3D11Resource *staging;
} Texture11;

/* Both give a new reference. The first attaches to the device if need be, and the second gives null for a plain one. */
HRESULT device11_of(void *device, Device11 **out);
Texture11 *texture11_of(void *resource);
/* `create` is the device's own CreateTexture2D. */
typedef HRESULT(WINAPI *CreateTexture2D)(void *, const D3D11_TEXTURE2D_DESC *, const D3D11_SUBRESOURCE_DATA *, void **);
HRESULT create_texture11(CreateTexture2D create, void *device, const D3D11_TEXTURE2D_DESC *description,
                         const D3D11_SUBRESOURCE_DATA *initial, void **out);

typedef enum Transfer {
    FETCH,  /* the texture gets the surface's pixels */
    SEND,   /* the surface gets the texture's */
    MERGE,  /* each gets what has changed in the other */
    REFRESH /* MERGE, if the surface has changed */
} Transfer;

HRESULT transfer11(Texture11 *texture, Transfer transfer);

/* hooks11.c */
void hook_device11(IUnknown *device);

/* surface9.c: the SDI surfaces of Direct3D 9, and its commands. */
/* Whether a BEGIN command waits for its surface. */
BOOL awaits_surface9(IDirect3DDevice9 *device);
HRESULT attach_surface9(IDirect3DDevice9 *device, IDirect3DSurface9 *surface);
HRESULT run_command9(IDirect3DDevice9 *device, const AMDDX9SDICOMMPACKET *packet);
void forget_device9(IDirect3DDevice9 *device);

/* hooks9.c */
void hook_direct3d9(void);
