/* DirectGMA as Direct3D programs know it, AMD's "SDI", on the surfaces of libgpufs. gpufs-directgma(7) describes it.
 *
 * This is for Linux programs. It has AMD's names and behaviour, but it is no Direct3D and draws nothing. C calls the
 * gpufs_sdi_ functions. In C++ they are also the methods of the same names.
 *
 * After a failure, gpufs_last_error() has the cause. */

#ifndef GPUFS_SDI_H
#define GPUFS_SDI_H

#include "gpufs.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpufs_sdi_device gpufs_sdi_device;
typedef struct gpufs_sdi_surface gpufs_sdi_surface;

/* Winelib code, such as our atidxx64.dll, has the real ones of all these. */
#ifndef _WIN32

/* Windows's words. */
typedef int32_t HRESULT, LONG;
typedef uint32_t DWORD, UINT, ULONG;
typedef uint64_t ULONG64;
typedef int BOOL, INT;
typedef unsigned char BYTE, *PBYTE;
typedef void *HANDLE;
typedef struct RECT {
    LONG left, top, right, bottom;
} RECT;

#ifndef IN
#define IN
#endif
#ifndef TRUE
#define TRUE 1
#define FALSE 0
#endif
#define S_OK ((HRESULT)0)
#define E_FAIL ((HRESULT)0x80004005)
#define E_OUTOFMEMORY ((HRESULT)0x8007000E)
#define E_INVALIDARG ((HRESULT)0x80070057)
#define SUCCEEDED(result) ((HRESULT)(result) >= 0)
#define FAILED(result) ((HRESULT)(result) < 0)
#define MAKEFOURCC(a, b, c, d) ((DWORD)(a) | (DWORD)(b) << 8 | (DWORD)(c) << 16 | (DWORD)(d) << 24)

/* One kind of device and one of surface stand for those of every version. */
typedef gpufs_sdi_device IDirect3DDevice9, *LPDIRECT3DDEVICE9, ID3D10Device, ID3D11Device;
typedef gpufs_sdi_surface IDirect3DSurface9, *LPDIRECT3DSURFACE9, IDirect3DTexture9, *LPDIRECT3DTEXTURE9,
    ID3D10Resource, ID3D10Texture2D, ID3D11Resource, ID3D11Texture2D;

/* Direct3D 9. */
typedef DWORD D3DFORMAT, D3DPOOL;
enum {
    D3DFMT_A8R8G8B8 = 21,
    D3DFMT_X8R8G8B8 = 22,
    D3DFMT_R5G6B5 = 23,
    D3DFMT_A2B10G10R10 = 31,
    D3DFMT_A8B8G8R8 = 32,
    D3DFMT_A2R10G10B10 = 35,
    D3DFMT_A16B16G16R16 = 36,
    D3DFMT_L8 = 50,
    D3DFMT_L16 = 81,
    D3DFMT_A16B16G16R16F = 113,
    D3DFMT_R32F = 114,
    D3DFMT_A32B32G32R32F = 116,
    D3DFMT_UYVY = MAKEFOURCC('U', 'Y', 'V', 'Y'),
    D3DFMT_YUY2 = MAKEFOURCC('Y', 'U', 'Y', '2')
};
#define D3DPOOL_DEFAULT 0
#define D3DUSAGE_RENDERTARGET 1
#define D3DLOCK_READONLY 0x10
#define D3DLOCK_DISCARD 0x2000

typedef struct D3DLOCKED_RECT {
    INT Pitch;
    void *pBits;
} D3DLOCKED_RECT;

/* Direct3D 10 and 11. */
typedef UINT DXGI_FORMAT;
enum {
    DXGI_FORMAT_R32G32B32A32_FLOAT = 2,
    DXGI_FORMAT_R16G16B16A16_FLOAT = 10,
    DXGI_FORMAT_R16G16B16A16_UNORM = 11,
    DXGI_FORMAT_R10G10B10A2_UNORM = 24,
    DXGI_FORMAT_R10G10B10A2_UINT = 25,
    DXGI_FORMAT_R8G8B8A8_UNORM = 28,
    DXGI_FORMAT_R32_FLOAT = 41,
    DXGI_FORMAT_R32_UINT = 42,
    DXGI_FORMAT_R16_UNORM = 56,
    DXGI_FORMAT_R8_UNORM = 61,
    DXGI_FORMAT_B8G8R8A8_UNORM = 87,
    DXGI_FORMAT_YUY2 = 107
};

typedef struct D3D11_TEXTURE2D_DESC {
    UINT Width, Height, MipLevels, ArraySize;
    DXGI_FORMAT Format;
    struct {
        UINT Count, Quality;
    } SampleDesc;
    UINT Usage, BindFlags, CPUAccessFlags, MiscFlags; /* ignored */
} D3D11_TEXTURE2D_DESC, D3D10_TEXTURE2D_DESC;

typedef struct D3D11_SUBRESOURCE_DATA {
    const void *pSysMem;
    UINT SysMemPitch, SysMemSlicePitch;
} D3D11_SUBRESOURCE_DATA, D3D10_SUBRESOURCE_DATA;

#endif

#include "gpufs_sdi11.h"
#include "gpufs_sdi9.h"

/* Any handle. Both return how many references it has now. */
ULONG gpufs_sdi_AddRef(void *handle);
ULONG gpufs_sdi_Release(void *handle);

/* Devices and surfaces. */
HRESULT gpufs_sdi_CreateDevice(gpufs_sdi_device **out);
HRESULT gpufs_sdi_CreateSurface(gpufs_sdi_device *device, UINT width, UINT height, D3DFORMAT format,
                                gpufs_sdi_surface **out);
HRESULT gpufs_sdi_CreateTexture2D(gpufs_sdi_device *device, const D3D11_TEXTURE2D_DESC *description,
                                  const D3D11_SUBRESOURCE_DATA *initial, gpufs_sdi_surface **out);
HRESULT gpufs_sdi_LockRect(gpufs_sdi_surface *surface, D3DLOCKED_RECT *out, const RECT *rect, DWORD flags);
HRESULT gpufs_sdi_UnlockRect(gpufs_sdi_surface *surface);
HRESULT gpufs_sdi_CopyResource(gpufs_sdi_surface *to, gpufs_sdi_surface *from);

/* IAmdDxExt and IAmdDxExtSDI. */
HRESULT AmdDxExtCreate(ID3D10Device *device, IAmdDxExt **out);
HRESULT AmdDxExtCreate11(ID3D11Device *device, IAmdDxExt **out);
IAmdDxExtSDI *gpufs_sdi_GetExtInterface(IAmdDxExt *extension, UINT id);
HRESULT gpufs_sdi_QuerySDIAllocationAddress(IAmdDxExtSDI *sdi, AmdDxSDIQueryAllocInfo *query);
HRESULT gpufs_sdi_MakeResidentSDISurfaces(IAmdDxExtSDI *sdi, AmdDxLocalSDISurfaceList *list);
HRESULT gpufs_sdi_CreateSDIAdapterSurfaces(IAmdDxExtSDI *sdi, AmdDxRemoteSDISurfaceList *list);
BOOL gpufs_sdi_WriteMarker(IAmdDxExtSDI *sdi, gpufs_sdi_surface *surface, AmdDxMarkerInfo *info);
BOOL gpufs_sdi_WaitMarker(IAmdDxExtSDI *sdi, gpufs_sdi_surface *surface, UINT value);
HRESULT gpufs_sdi_SetPinnedSysMemAddress(IAmdDxExtSDI *sdi, UINT *memory);
HRESULT gpufs_sdi_SyncPixelBuffer(IAmdDxExtSDI *sdi, gpufs_sdi_surface *surface, AmdDxSDISyncInfo *info);
#define gpufs_sdi_WriteMarker11 gpufs_sdi_WriteMarker
#define gpufs_sdi_WaitMarker11 gpufs_sdi_WaitMarker
#define gpufs_sdi_SyncPixelBuffer11 gpufs_sdi_SyncPixelBuffer

#ifdef __cplusplus
}

struct IAmdDxExtInterface {
    ULONG AddRef() { return gpufs_sdi_AddRef(this); }
    ULONG Release() { return gpufs_sdi_Release(this); }
};

struct gpufs_sdi_surface : IAmdDxExtInterface {
    HRESULT LockRect(D3DLOCKED_RECT *out, const RECT *rect, DWORD flags) {
        return gpufs_sdi_LockRect(this, out, rect, flags);
    }
    HRESULT UnlockRect() { return gpufs_sdi_UnlockRect(this); }
    /* A texture's, with a level. */
    HRESULT LockRect(UINT level, D3DLOCKED_RECT *out, const RECT *rect, DWORD flags) {
        return level ? E_INVALIDARG : LockRect(out, rect, flags);
    }
    HRESULT UnlockRect(UINT level) { return level ? E_INVALIDARG : UnlockRect(); }
};

struct gpufs_sdi_device : IAmdDxExtInterface {
    HRESULT CreateOffscreenPlainSurface(UINT width, UINT height, D3DFORMAT format, D3DPOOL, gpufs_sdi_surface **out,
                                        HANDLE *) {
        return gpufs_sdi_CreateSurface(this, width, height, format, out);
    }
    HRESULT CreateTexture(UINT width, UINT height, UINT levels, DWORD /* usage */, D3DFORMAT format, D3DPOOL,
                          gpufs_sdi_surface **out, HANDLE *) {
        return levels > 1 ? E_INVALIDARG : gpufs_sdi_CreateSurface(this, width, height, format, out);
    }
    HRESULT CreateTexture2D(const D3D11_TEXTURE2D_DESC *description, const D3D11_SUBRESOURCE_DATA *initial,
                            gpufs_sdi_surface **out) {
        return gpufs_sdi_CreateTexture2D(this, description, initial, out);
    }
    HRESULT CopyResource(gpufs_sdi_surface *to, gpufs_sdi_surface *from) { return gpufs_sdi_CopyResource(to, from); }
};

struct IAmdDxExt : IAmdDxExtInterface {
    IAmdDxExtSDI *GetExtInterface(UINT id) { return gpufs_sdi_GetExtInterface(this, id); }
};

struct IAmdDxExtSDI : IAmdDxExtInterface {
    HRESULT QuerySDIAllocationAddress(AmdDxSDIQueryAllocInfo *query) {
        return gpufs_sdi_QuerySDIAllocationAddress(this, query);
    }
    HRESULT MakeResidentSDISurfaces(AmdDxLocalSDISurfaceList *list) {
        return gpufs_sdi_MakeResidentSDISurfaces(this, list);
    }
    HRESULT CreateSDIAdapterSurfaces(AmdDxRemoteSDISurfaceList *list) {
        return gpufs_sdi_CreateSDIAdapterSurfaces(this, list);
    }
    BOOL WriteMarker(ID3D10Resource *to, AmdDxMarkerInfo *info) { return gpufs_sdi_WriteMarker(this, to, info); }
    BOOL WriteMarker11(ID3D11Resource *to, AmdDxMarkerInfo *info) { return WriteMarker(to, info); }
    BOOL WaitMarker(ID3D10Resource *of, UINT value) { return gpufs_sdi_WaitMarker(this, of, value); }
    BOOL WaitMarker11(ID3D11Resource *of, UINT value) { return WaitMarker(of, value); }
    HRESULT SetPinnedSysMemAddress(UINT *memory) { return gpufs_sdi_SetPinnedSysMemAddress(this, memory); }
    HRESULT SyncPixelBuffer(ID3D10Resource *of, AmdDxSDISyncInfo *info) {
        return gpufs_sdi_SyncPixelBuffer(this, of, info);
    }
    HRESULT SyncPixelBuffer11(ID3D11Resource *of, AmdDxSDISyncInfo *info) { return SyncPixelBuffer(of, info); }
};
#endif

#endif
