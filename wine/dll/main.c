/* Loading the DLL. */

#include <initguid.h>

#include "dll.h"

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved) {
    if (reason == DLL_PROCESS_ATTACH) {
        /* Direct3D will have pointers to our code, so FreeLibrary must not unload it. */
        GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (void *)module,
                           &module);
        hook_direct3d9();
    }
    return TRUE;
}
