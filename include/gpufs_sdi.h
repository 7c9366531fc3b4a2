/* DirectGMA as Direct3D programs know it, AMD's "SDI", on the surfaces of libgpufs. gpufs-directgma(7) describes it.
 *
 * This has AMD's names and behaviour. It is no Windows driver and no Direct3D, it draws nothing, and its numbers and
 * layouts are its own. C calls the gpufs_sdi_ functions. In C++ they are also the methods of the same names.
 *
 * After a failure, gpufs_last_error() has the cause. */

#ifndef GPUFS_SDI_H
#define GPUFS_SDI_H

#include "gpufs.h"

#ifdef __cplusplus
extern "C" {
#endif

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
typedef struct gpufs_sdi_device gpufs_sdi_device, IDirect3DDevice9, *LPDIRECT3DDEVICE9, ID3D10Device, ID3D11Device;
typedef struct gpufs_sdi_surface gpufs_sdi_surface, IDirect3DSurface9, *LPDIRECT3DSURFACE9, IDirect3DTexture9,
    *LPDIRECT3DTEXTURE9, ID3D10Resource, ID3D10Texture2D, ID3D11Resource, ID3D11Texture2D;
typedef struct IAmdDxExt IAmdDxExt;
typedef struct IAmdDxExtSDI IAmdDxExtSDI;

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
#define FOURCC_SDIF MAKEFOURCC('S', 'D', 'I', 'F')
#define D3DPOOL_DEFAULT 0
#define D3DUSAGE_RENDERTARGET 1
#define D3DLOCK_READONLY 0x10
#define D3DLOCK_DISCARD 0x2000

typedef struct D3DLOCKED_RECT {
    INT Pitch;
    void *pBits;
} D3DLOCKED_RECT;

typedef enum AMDDX9SDICMD {                  /* pInBuf                       pOutBuf */
    AMD_SDI_CMD_GET_CAPS_DATA = 1,           /*                              AMDDX9SDICAPS */
    AMD_SDI_CMD_CREATE_SURFACE_LOCAL_BEGIN,
    AMD_SDI_CMD_CREATE_SURFACE_LOCAL_END,    /*                              AMDDX9SDISURFACEATTRIBUTES */
    AMD_SDI_CMD_CREATE_SURFACE_REMOTE_BEGIN, /* AMDDX9SDISURFACEATTRIBUTES */
    AMD_SDI_CMD_CREATE_SURFACE_REMOTE_END,   /* the same, if BEGIN got none  AMDDX9SDISURFACEATTRIBUTES */
    AMD_SDI_CMD_QUERY_PHY_ADDRESS_LOCAL,     /* AMDDX9SDISURFACEATTRIBUTES   AMDDX9SDISURFACEATTRIBUTES */
    AMD_SDI_CMD_SYNC_WAIT_MARKER,            /* AMDDX9SDIMARKERINFO */
    AMD_SDI_CMD_SYNC_WRITE_MARKER            /* AMDDX9SDIMARKERINFO */
} AMDDX9SDICMD;

/* What locking a surface of the format FOURCC_SDIF gives. Unlocking it runs the command, and sets *pResult. */
typedef struct AMDDX9SDICOMMPACKET {
    DWORD dwSign; /* 'SDIF', or FOURCC_SDIF */
    HRESULT *pResult;
    AMDDX9SDICMD sdiCmd;
    PBYTE pInBuf;
    DWORD dwInBufSize;
    PBYTE pOutBuf;
    DWORD dwOutBufSize;
} AMDDX9SDICOMMPACKET, *PAMDDX9SDICOMMPACKET;

typedef struct AMDDX9SDICAPS {
    DWORD version, maxSurfaceSize, markerSize, addressAlignment;
} AMDDX9SDICAPS;

typedef struct AMDDX9SDISURFACEATTRIBUTES {
    ULONG64 surfaceHandle;
    struct {
        ULONG64 surfaceBusAddr, markerBusAddr;
    } surfaceAddr;
} AMDDX9SDISURFACEATTRIBUTES, *PAMDDX9SDISURFACEATTRIBUTES;

typedef struct AMDDX9SDIMARKERINFO {
    ULONG64 surfaceHandle;
    UINT markerValue, markerOffset;
} AMDDX9SDIMARKERINFO;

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

/* As pSysMem, these make a texture local, remote or pinned. */
#define AmdDxSDIAlloc "\223gpufs SDI texture that is local"
#define AmdDxRemoteSDIAlloc "\223gpufs SDI texture, a remote one"
#define AmdDxSDIPinnedAlloc "\223gpufs SDI texture, a pinned one"
#define AmdDxExtSDIID 6

typedef struct AmdDxSDISurfaceAttributes {
    ULONG64 SurfaceBusAddr, MarkerBusAddr;
} AmdDxSDISurfaceAttributes;

/* In this and the next, one of the two resources is null. */
typedef struct AmdDxSDIQueryAllocInfo {
    ID3D10Resource *pResource10;
    ID3D11Resource *pResource11;
    AmdDxSDISurfaceAttributes *pInfo;
} AmdDxSDIQueryAllocInfo;

typedef struct AmdDxSDIAdapterSurfaceInfo {
    ID3D10Resource *pResource10;
    ID3D11Resource *pResource11;
    UINT sizeOfSurface, markerSize;
    AmdDxSDISurfaceAttributes surfAttrib;
} AmdDxSDIAdapterSurfaceInfo;

typedef struct AmdDxLocalSDISurfaceList {
    UINT numSurfaces;
    AmdDxSDIQueryAllocInfo *pInfo;
} AmdDxLocalSDISurfaceList;

typedef struct AmdDxRemoteSDISurfaceList {
    UINT numSurfaces;
    AmdDxSDIAdapterSurfaceInfo *pInfo;
} AmdDxRemoteSDISurfaceList;

typedef struct AmdDxMarkerInfo {
    UINT markerValue, markerOffset;
} AmdDxMarkerInfo;

typedef union AmdDxSDISyncInfo {
    UINT SurfToPixelBuffer, value;
} AmdDxSDISyncInfo;

typedef HRESULT (*PFNAmdDxExtCreate)(ID3D10Device *device, IAmdDxExt **out);
typedef HRESULT (*PFNAmdDxExtCreate11)(ID3D11Device *device, IAmdDxExt **out);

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
