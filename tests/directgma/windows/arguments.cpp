/* Prints its arguments, and ends with 42 if it and a child of its own can have atidxx64.dll. */

#include <process.h>
#include <stdio.h>
#include <windows.h>

int main(int argc, char **argv) {
    if (argc == 1)
        return !LoadLibraryA("atidxx64.dll");
    for (int i = 1; i < argc; i++)
        printf("[%s]", argv[i]);
    return GetModuleHandleA("atidxx64.dll") && _spawnl(_P_WAIT, argv[0], "child", NULL) == 0 ? 42 : 1;
}
