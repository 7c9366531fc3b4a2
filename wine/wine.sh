#!/bin/sh
# Installed as `wine`, beside atidxx64.dll: runs the real one from PATH, and has it load that DLL into the program.
set -euf
here=$(dirname "$(realpath "$0")")
case ${1:--} in
-*) ;;
*) set -- "$here/launcher.exe.so" "$@" ;;
esac

IFS=:
for folder in $PATH; do
    wine=${folder:-.}/wine
    if [ -f "$wine" ] && [ -x "$wine" ] && [ ! -e "$(dirname "$(realpath "$wine")")/launcher.exe.so" ]; then
        exec "$wine" "$@"
    fi
done
echo 'gpufs: there is no wine on PATH' >&2
exit 127
