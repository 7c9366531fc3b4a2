# shellcheck shell=bash
fresh
block saxpy.hlsl
