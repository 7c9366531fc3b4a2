/* DirectGMA in Direct3D 10 and 11: its constants and structures, which are laid out as AMD's are.
 *
 * A Windows program gets this through AmdDxExtSDIApi.h, and a Linux program through gpufs_sdi.h. */

#ifndef GPUFS_SDI11_H
#define GPUFS_SDI11_H

/* As pSysMem, these make a texture local, remote or pinned. */
#ifdef _WIN32
#include <d3d11.h>
static const UINT AmdDxSDIAlloc[8] = {
    0x17198154, 0x68697320, 0x69732061, 0x6e20414d, 0x44205344, 0x4920616c, 0x6c6f6361, 0x74696f6e};
static const UINT AmdDxRemoteSDIAlloc[8] = {
    0x73696854, 0x20736920, 0x41206e61, 0x5220444d, 0x6c612049, 0x61636f6c, 0x6e6f6974, 0x74696f6e};
static const UINT AmdDxSDIPinnedAlloc[8] = {
    0x71818911, 0x83910741, 0x4d442053, 0x44492070, 0x696e6e65, 0x6420616c, 0x6c6f6361, 0x74696f6e};
#else
#define AmdDxSDIAlloc "\223gpufs SDI texture that is local"
#define AmdDxRemoteSDIAlloc "\223gpufs SDI texture, a remote one"
#define AmdDxSDIPinnedAlloc "\223gpufs SDI texture, a pinned one"
#endif

typedef struct IAmdDxExt IAmdDxExt;
typedef struct IAmdDxExtSDI IAmdDxExtSDI;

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

#endif
