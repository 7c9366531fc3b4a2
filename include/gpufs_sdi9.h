/* DirectGMA in Direct3D 9: the communication packet and its commands. gpufs-directgma(7) describes them.
 *
 * A Windows program includes this, and a Linux program gpufs_sdi.h. AMD has published the names but no header, so the
 * numbers and the layouts are gpufs's own. */

#ifndef GPUFS_SDI9_H
#define GPUFS_SDI9_H

#ifdef _WIN32
#include <d3d9.h>
#endif

#define FOURCC_SDIF MAKEFOURCC('S', 'D', 'I', 'F')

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

#endif
