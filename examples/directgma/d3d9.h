/* Running an SDI command through a communication surface. */

#include <gpufs_sdi.h>

#include "frames.h"

#define OK(call) (SUCCEEDED(call) ? (void)0 : (fprintf(stderr, "%s: %s\n", #call, gpufs_last_error()), exit(1)))

static inline HRESULT RunSDICommand(LPDIRECT3DDEVICE9 device, AMDDX9SDICMD command, void *in, DWORD in_size, void *out,
                                    DWORD out_size) {
    HRESULT result = E_FAIL;
    LPDIRECT3DSURFACE9 surface;
    D3DLOCKED_RECT locked;
    OK(gpufs_sdi_CreateSurface(device, 1, 1, FOURCC_SDIF, &surface));
    OK(gpufs_sdi_LockRect(surface, &locked, NULL, 0));
    PAMDDX9SDICOMMPACKET packet = locked.pBits;
    *packet = (AMDDX9SDICOMMPACKET){FOURCC_SDIF, &result, command, in, in_size, out, out_size};
    OK(gpufs_sdi_UnlockRect(surface));
    gpufs_sdi_Release(surface);
    return result;
}
