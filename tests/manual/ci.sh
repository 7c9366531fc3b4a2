# shellcheck shell=bash
fresh
# The wheel is tried by the commands of install.md.
sudo() { same "$*" 'apt-get install -y libvulkan1'; }
pip() { same "$1" install; }
rehearse libvulkan1

block 'exec -- python -m pytest'
said '1 passed'
block 'check -- python -m pytest'
said '1 passed'
block '--allow race' 2>errors
grep 'warning: race' errors
block '--limits webgpu'
said '63, 62, 61'
