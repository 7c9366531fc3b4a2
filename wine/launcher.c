/* wine launcher.exe.so PROGRAM [ARGUMENT]...
 *
 * Runs a Windows program with atidxx64.dll, which lies beside this, already loaded. On Windows, Direct3D loads that DLL
 * as its driver, and programs count on it. Wine has no setting that loads a DLL into a program. */

#include <windows.h>

#include <shlwapi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_TEXT = 32768 };

static void check(BOOL has_worked, int status, const char *what) {
    if (!has_worked) {
        char cause[256] = "\n";
        DWORD code = GetLastError();
        FormatMessageA(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, NULL, code, 0, cause, sizeof cause, NULL);
        fprintf(stderr, "gpufs: %s: Windows error %u: %s", what, (unsigned)code, cause);
        ExitProcess(status);
    }
}

/* So that the program's children can load the DLL by name. */
static void add_to_path(const WCHAR *folder) {
    static WCHAR path[2 * MAX_TEXT];
    lstrcatW(lstrcpyW(path, folder), L";");
    GetEnvironmentVariableW(L"PATH", path + lstrlenW(path), MAX_TEXT);
    SetEnvironmentVariableW(L"PATH", path);
}

/* A new thread runs its queued calls before the program's entry point. kernel32 has one address in all processes. */
static BOOL queue_load(const PROCESS_INFORMATION *child, const WCHAR *dll) {
    SIZE_T size = (lstrlenW(dll) + 1) * sizeof *dll;
    void *load = GetProcAddress(GetModuleHandleA("kernel32.dll"), "LoadLibraryW");
    void *name = VirtualAllocEx(child->hProcess, NULL, size, MEM_COMMIT, PAGE_READWRITE);
    return name && WriteProcessMemory(child->hProcess, name, dll, size, NULL) &&
           QueueUserAPC(load, child->hThread, (ULONG_PTR)name);
}

/* Killing this process kills the program, as if they were one. The program's children are left alone. */
static BOOL tie(HANDLE process) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        .BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK};
    HANDLE job = CreateJobObjectW(NULL, NULL);
    return job && SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits) &&
           AssignProcessToJobObject(job, process);
}

/* The program gets Ctrl-C too, and decides. */
static BOOL WINAPI ignore(DWORD event) { return TRUE; }

int main(void) {
    static WCHAR dll[MAX_TEXT];
    STARTUPINFOW startup;
    PROCESS_INFORMATION child;
    BOOL has_32_bits;
    DWORD status;

    GetModuleFileNameW(NULL, dll, MAX_TEXT - 16);
    *StrRChrW(dll, NULL, '\\') = 0;
    add_to_path(dll);
    lstrcatW(dll, L"\\atidxx64.dll");
    /* Nobody would hear of a failure in the child. */
    check(LoadLibraryW(dll) != NULL, 126, "cannot load atidxx64.dll, which needs libgpufs.so in the folder above it");

    GetStartupInfoW(&startup);
    check(CreateProcessW(NULL, PathGetArgsW(GetCommandLineW()), NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL, &startup,
                         &child),
          127, "cannot start the program");
    check(tie(child.hProcess) && IsWow64Process(child.hProcess, &has_32_bits), 126, "cannot watch the program");
    if (has_32_bits)
        fputs("gpufs: the program has 32 bits, so it runs without DirectGMA\n", stderr);
    else
        check(queue_load(&child, dll), 126, "cannot load atidxx64.dll into the program");
    SetConsoleCtrlHandler(ignore, TRUE);
    ResumeThread(child.hThread);
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &status);
    return status;
}
