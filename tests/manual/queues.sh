# shellcheck shell=bash
fresh_mount
block 'n q'
