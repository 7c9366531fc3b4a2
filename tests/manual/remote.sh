# shellcheck shell=bash
fresh
block 'users add laptop'
rehearse gpubox gpubox 127.0.0.1
