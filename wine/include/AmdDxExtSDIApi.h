/* DirectGMA in Direct3D 10 and 11, for Windows programs in C++: the interfaces that atidxx64.dll gives.
 * gpufs-directgma(7) describes them. AMD's header of this name serves as well. */

#ifndef GPUFS_AMD_DX_EXT_SDI_API_H
#define GPUFS_AMD_DX_EXT_SDI_API_H

#include "gpufs_sdi11.h"

struct AmdDxExtVersion {
    UINT majorVersion, minorVersion;
};

/* These are not COM's: there is no QueryInterface. */
struct IAmdDxExtInterface {
    virtual UINT AddRef() = 0;
    virtual UINT Release() = 0;

  protected:
    /* A true destructor takes one slot under MSVC and two under mingw. This gives every compiler MSVC's layout. */
    virtual void destructor() = 0;
};

struct IAmdDxExt : IAmdDxExtInterface {
    virtual HRESULT GetVersion(AmdDxExtVersion *out) = 0;
    virtual IAmdDxExtInterface *GetExtInterface(UINT id) = 0;
};

struct IAmdDxExtSDI : IAmdDxExtInterface {
    virtual HRESULT QuerySDIAllocationAddress(AmdDxSDIQueryAllocInfo *query) = 0;
    virtual HRESULT MakeResidentSDISurfaces(AmdDxLocalSDISurfaceList *list) = 0;
    virtual BOOL WriteMarker(ID3D10Resource *remote, AmdDxMarkerInfo *info) = 0;
    virtual BOOL WaitMarker(ID3D10Resource *local, UINT value) = 0;
    virtual BOOL WriteMarker11(ID3D11Resource *remote, AmdDxMarkerInfo *info) = 0;
    virtual BOOL WaitMarker11(ID3D11Resource *local, UINT value) = 0;
    virtual HRESULT CreateSDIAdapterSurfaces(AmdDxRemoteSDISurfaceList *list) = 0;
    virtual HRESULT SetPinnedSysMemAddress(UINT *memory) = 0;
    virtual HRESULT SyncPixelBuffer(ID3D10Resource *texture, AmdDxSDISyncInfo *info) = 0;
    virtual HRESULT SyncPixelBuffer11(ID3D11Resource *texture, AmdDxSDISyncInfo *info) = 0;
};

#endif
