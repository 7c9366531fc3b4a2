/* Replacing Direct3D's methods and functions. */

#include "dll.h"

typedef struct Hook {
    void *const *slot;
    void *original;
    struct Hook *next;
} Hook;

/* It only grows, so it is read with no lock. */
static Hook *_Atomic hooks;

static void write_protected(void *to, const void *from, size_t size) {
    DWORD protection;
    VirtualProtect(to, size, PAGE_EXECUTE_READWRITE, &protection);
    /* Another thread may be calling through a slot, so that is one store. */
    if (size == sizeof(void *))
        InterlockedExchangePointer(to, *(void *const *)from);
    else
        memcpy(to, from, size);
    VirtualProtect(to, size, protection, &protection);
}

static Hook *find(void *const *slot) {
    Hook *hook = hooks;
    while (hook && hook->slot != slot)
        hook = hook->next;
    return hook;
}

void hook_slot(void *const *slot, void *replacement) {
    static SRWLOCK lock;
    AcquireSRWLockExclusive(&lock);
    Hook *hook = find(slot) ? NULL : malloc(sizeof *hook);
    if (hook) {
        /* If the vtable's DLL were loaded anew, it would have lost the hook and we would not know. */
        HMODULE module;
        GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (void *)slot, &module);
        *hook = (Hook){slot, *slot, hooks};
        hooks = hook;
        write_protected((void *)slot, &replacement, sizeof replacement);
    }
    ReleaseSRWLockExclusive(&lock);
}

void *original_in(void *const *slot) {
    Hook *hook = find(slot);
    return hook ? hook->original : *slot;
}

static void write_jump(const Detour *detour) {
    /* mov rax, replacement; jmp rax */
    BYTE jump[sizeof detour->start] = {0x48, 0xb8, [10] = 0xff, 0xe0};
    memcpy(jump + 2, &detour->replacement, sizeof detour->replacement);
    write_protected(detour->function, jump, sizeof jump);
}

void start_detour(Detour *detour, void *function, void *replacement) {
    if (function) {
        detour->function = function;
        detour->replacement = replacement;
        memcpy(detour->start, function, sizeof detour->start);
        write_jump(detour);
    }
}

void *suspend_detour(Detour *detour) {
    AcquireSRWLockExclusive(&detour->lock);
    write_protected(detour->function, detour->start, sizeof detour->start);
    return detour->function;
}

void resume_detour(Detour *detour, BOOL is_wanted) {
    if (is_wanted)
        write_jump(detour);
    ReleaseSRWLockExclusive(&detour->lock);
}
