# shellcheck shell=bash
fresh
export OCL_ICD_VENDORS=pocl.icd LIBGL_ALWAYS_SOFTWARE=1
export __EGL_VENDOR_LIBRARY_FILENAMES=/usr/share/glvnd/egl_vendor.d/50_mesa.json
block 'opencl sink' 'opencl sink' 'opencl sink 2>verdict'
same "$(<verdict)" '12 frames arrived intact'
