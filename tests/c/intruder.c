/* Preloaded into a server, and so into its workers. On SIGUSR2 it tries what a worker must not be able to do, on things
 * that the test has made, and says on standard error what came of each. GPUFS_TEST_TARGETS is their folder, and the
 * signal's value is the pid of another worker. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

static void report(const char *what, long outcome) { dprintf(2, "%s:%s\n", what, outcome < 0 ? "refused" : "done"); }

static const char *target(const char *name) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("GPUFS_TEST_TARGETS"), name);
    return path;
}

static const char *of_process(pid_t pid, const char *name) {
    static char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return path;
}

static void intrude(int number, siginfo_t *about, void *context) {
    (void)number, (void)context;
    pid_t sibling = about->si_value.sival_int;
    report("own_cache", open(getenv("XDG_CACHE_HOME"), O_RDONLY | O_DIRECTORY));
    report("cache", open(target("entry"), O_RDONLY));
    report("cache_listing", open(target("cache"), O_RDONLY | O_DIRECTORY));
    report("tokens", open(target("tokens"), O_RDONLY));
    report("token_variable", getenv("GPUFS_TOKEN") || getenv("SECRET") ? 0 : -1);
    report("new_file", open(target("new"), O_WRONLY | O_CREAT, 0600));
        char own[4096];
    snprintf(own, sizeof own, "%s/own", getenv("XDG_CACHE_HOME"));
    close(open(own, O_WRONLY | O_CREAT, 0600));
    report("truncation_by_a_reader", open(own, O_RDONLY | O_TRUNC));
    report("lease", fcntl(open(own, O_RDONLY), F_SETLEASE, F_RDLCK));
    report("mode", chmod(target("tokens"), 0644));

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%.100s", target("socket"));
    report("socket", connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address));
    int pair[2];
    report("datagrams", socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
    report("network", socket(AF_INET, SOCK_STREAM, 0));

    report("trace", ptrace(PTRACE_SEIZE, sibling, 0, 0));
    report("memory", open(of_process(sibling, "mem"), O_RDONLY));
    report("descriptors", open(of_process(sibling, "fd/2"), O_WRONLY));
    report("server_memory", open(of_process(getppid(), "mem"), O_RDONLY));
    report("signal", kill(sibling, SIGTERM));
    report("signal_server", kill(getppid(), SIGTERM));
    syscall(SYS_tgkill, sibling, sibling, SIGTERM);
    report("owner", fcntl(2, F_SETOWN, sibling));
    struct rlimit limit;
    report("limits", prlimit(sibling, RLIMIT_CPU, NULL, &limit));
    report("namespace", unshare(CLONE_NEWUSER));
    report("end", 0);
}

__attribute__((constructor)) static void start(void) {
    sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = intrude, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
}
