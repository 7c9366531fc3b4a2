// Lets a program under qemu-aarch64 start another that is for Arm, which the kernel would refuse.
// arm_tools.sh has every emulated program preload it, and defines QEMU, ROOT and SELF. Rust uses only these two calls.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// How many more pointers the emulator's command has than the program's has words.
enum { MORE = 8 };

// The host's own programs could not load it.
__attribute__((constructor)) static void hide(void) { unsetenv("LD_PRELOAD"); }

static size_t count(char *const *words) {
    size_t n = 0;
    while (words[n]) n++;
    return n;
}

// If the file is a program for Arm, gives the emulator's command for it. `path` gets its name, with /proc/self/exe resolved.
static bool emulate(const char *file, char *const *words, char *path, char **command) {
    if (!strchr(file, '/') || !realpath(file, path)) return false;
    Elf64_Ehdr header;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = read(fd, &header, sizeof header) == sizeof header;
    close(fd);
    if (!is_read || memcmp(header.e_ident, ELFMAG, SELFMAG) || header.e_machine != EM_AARCH64) return false;
    char *start[MORE] = {QEMU, "-L", ROOT, "-E", "LD_PRELOAD=" SELF, "-0", words[0], path};
    memcpy(command, start, sizeof start);
    memcpy(command + MORE, words + 1, count(words) * sizeof *words);
    return true;
}

int execvp(const char *file, char *const words[]) {
    char path[PATH_MAX], *command[count(words) + MORE];
    return emulate(file, words, path, command) ? execv(QEMU, command) : execvpe(file, words, environ);
}

int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const words[], char *const variables[]) {
    char path[PATH_MAX], *command[count(words) + MORE];
    if (emulate(file, words, path, command)) return posix_spawn(pid, QEMU, actions, attributes, command, variables);
    typeof(posix_spawnp) *next = dlsym(RTLD_NEXT, "posix_spawnp");
    return next(pid, file, actions, attributes, words, variables);
}
