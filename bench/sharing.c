/* The clients of sharing.sh, and their bare TCP peer. They run in a folder that holds tally.spv and spin.spv.
 *
 *   sharing peer                    answers bare TCP
 *   sharing link HOST               runs and transfers at HOST's server, in turns with HOST's peer
 *   sharing beside ANN BOB RUNS     one user's small runs, while another has so many endless ones
 *   sharing between ANN BOB         a hand-off between the users ann and bob
 *   sharing arrivals COUNT          the first run of each user whose socket is ./u0 and so on; it stays until its input ends
 */

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "../tests/c/support.h"

enum { SERVER_PORT = 564, PEER_PORT = 565, ROUNDS = 9, TRIPS = 1000, SMALL_RUNS = 300, HOT_BYTES = 128 << 10 };
/* So many that the making of a queue does not show. */
enum { HAND_OFF_TRIPS = 20000 };
#define BYTES ((size_t)256 << 20)

/* The peer takes so many bytes, and then gives so many. */
struct errand { size_t take, give, buffer_bytes; };

static char memory[BYTES];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

#define TIME(times, work)                                                                                              \
    do {                                                                                                               \
        double start = now();                                                                                          \
        work;                                                                                                          \
        (times) = now() - start;                                                                                       \
    } while (0)

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* It sorts them. */
static double median(double *times, size_t count) {
    qsort(times, count, sizeof *times, compare);
    return times[count / 2];
}

/* Moves `total` bytes through the first `buffer_bytes` of `memory`. */
static void stream(int fd, bool sends, size_t total, size_t buffer_bytes) {
    for (size_t done = 0; done < total;) {
        size_t at = done % buffer_bytes, len = total - done < buffer_bytes - at ? total - done : buffer_bytes - at;
        ssize_t moved = sends ? write(fd, memory + at, len) : read(fd, memory + at, len);
        CHECK(moved > 0);
        done += moved;
    }
}

static int without_delay(int fd) {
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    return fd;
}

static int dial(const char *host, int port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(host)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(fd, (void *)&address, sizeof address) == 0);
    return without_delay(fd);
}

static void peer(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PEER_PORT)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    int fd = without_delay(accept(listener, NULL, NULL));
    for (struct errand errand; recv(fd, &errand, sizeof errand, MSG_WAITALL) == sizeof errand;) {
        stream(fd, false, errand.take, errand.buffer_bytes);
        stream(fd, true, errand.give, errand.buffer_bytes);
    }
}

static void ask(int fd, struct errand errand) {
    CHECK(write(fd, &errand, sizeof errand) == sizeof errand);
    stream(fd, true, errand.take, errand.buffer_bytes);
    stream(fd, false, errand.give, errand.buffer_bytes);
}

/* A 9P request of this type, which must succeed. */
#define NINE(fd, type, body) nine(fd, type, body, sizeof body - 1)
static void nine(int fd, uint8_t type, const char *body, size_t len) {
    uint8_t message[256] = {7 + len, 0, 0, 0, type};
    memcpy(message + 7, body, len);
    CHECK(write(fd, message, 7 + len) == (ssize_t)(7 + len));
    CHECK(read(fd, message, sizeof message) >= 7 && message[4] == type + 1);
}

struct job {
    gpufs_device *device;
    gpufs_buffer *buffer;
    gpufs_batch *batch;
};

static struct job prepare(const char *address, const char *shader, uint32_t workgroups) {
    struct job job;
    OK(gpufs_device_connect(address, NULL, &job.device));
    OK(gpufs_buffer_create(job.device, 4, GPUFS_BUFFER_HOST, &job.buffer));
    OK(gpufs_batch_create(&job.batch));
    OK(gpufs_batch_dispatch(job.batch, load_kernel(job.device, shader, job.buffer), workgroups, 1, 1));
    return job;
}

static gpufs_queue *new_queue(struct job job) {
    gpufs_queue *queue;
    OK(gpufs_queue_create(job.device, 0, &queue));
    return queue;
}

static void measure_link(const char *host) {
    static double bare[ROUNDS * TRIPS], by_queue[ROUNDS * TRIPS], by_ctl[ROUNDS * TRIPS], bulk[2][3][ROUNDS];
    int plain = dial(host, PEER_PORT), ctl = dial(host, SERVER_PORT);
    /* Version, attach, a walk to the shader that sharing.sh has made, and open. */
    NINE(ctl, 100, "\0\x20\0\0" "\6\0" "9P2000");
    NINE(ctl, 104, "\0\0\0\0" "\xff\xff\xff\xff" "\0\0" "\0\0");
    NINE(ctl, 110, "\0\0\0\0" "\1\0\0\0" "\2\0" "\1\0" "1" "\3\0" "ctl");
    NINE(ctl, 112, "\1\0\0\0" "\1");
    char address[64];
    snprintf(address, sizeof address, "%s:%d", host, SERVER_PORT);
    struct job job = prepare(address, "tally.spv", 1);
    gpufs_queue *queue = new_queue(job);
    gpufs_buffer *large;
    OK(gpufs_buffer_create(job.device, BYTES, 0, &large));
    memset(memory, 1, BYTES);
    for (int round = 0; round < ROUNDS; round++) {
        int first = round * TRIPS, end = first + TRIPS;
        for (int i = first; i < end; i++) TIME(bare[i], ask(plain, (struct errand){0, 1, 1}));
        for (int i = first; i < end; i++) TIME(by_queue[i], OK(gpufs_queue_run(queue, job.batch)));
        for (int i = first; i < end; i++) TIME(by_ctl[i], NINE(ctl, 118, "\1\0\0\0" "\0\0\0\0\0\0\0\0" "\6\0\0\0" "r main"));
        TIME(bulk[0][0][round], OK(gpufs_buffer_write(large, 0, memory, BYTES)));
        TIME(bulk[0][1][round], ask(plain, (struct errand){BYTES, 1, BYTES}));
        TIME(bulk[0][2][round], ask(plain, (struct errand){BYTES, 1, HOT_BYTES}));
        TIME(bulk[1][0][round], OK(gpufs_buffer_read(large, 0, memory, BYTES)));
        TIME(bulk[1][1][round], ask(plain, (struct errand){0, BYTES, BYTES}));
        TIME(bulk[1][2][round], ask(plain, (struct errand){0, BYTES, HOT_BYTES}));
    }
    uint32_t count;
    OK(gpufs_buffer_read(job.buffer, 0, &count, sizeof count));
    CHECK(count == 2 * ROUNDS * TRIPS);
    printf("bare round trip %.1f us; a run by ctl %.1f us, and by a queue %.1f us\n", 1e6 * median(bare, ROUNDS * TRIPS),
           1e6 * median(by_ctl, ROUNDS * TRIPS), 1e6 * median(by_queue, ROUNDS * TRIPS));
    for (int reads = 0; reads < 2; reads++) {
        double ours = median(bulk[reads][0], ROUNDS);
        printf("%-5s %.2f GB/s: %.2f of a bare stream between such buffers, and %.2f of one that stays in the cache\n",
               reads ? "read" : "write", BYTES / ours / 1e9, median(bulk[reads][1], ROUNDS) / ours,
               median(bulk[reads][2], ROUNDS) / ours);
    }
}

static void measure_beside(const char *ann, const char *bob, int runs) {
    struct job endless = prepare(ann, "spin.spv", 1024), small = prepare(bob, "tally.spv", 16);
    gpufs_queue *queue = new_queue(small);
    gpufs_ticket ticket;
    for (int run = 0; run < runs; run++) OK(gpufs_queue_submit(new_queue(endless), endless.batch, &ticket));
    double times[SMALL_RUNS];
    for (int run = 0; run < SMALL_RUNS; run++) {
        usleep(7000);
        TIME(times[run], OK(gpufs_queue_run(queue, small.batch)));
    }
    double middle = median(times, SMALL_RUNS);
    printf("beside %3d endless runs, a small one takes %.2f ms, and at worst %.2f ms\n", runs, 1e3 * middle,
           1e3 * times[SMALL_RUNS - 1]);
}

/* Each side's marker is that of a buffer of its own, on which the other has a window. */
struct side {
    gpufs_device *device;
    gpufs_marker *own, *other;
    bool starts, by_queue;
};

static void *play(void *argument) {
    struct side *side = argument;
    gpufs_queue *queue;
    gpufs_batch *batch;
    OK(gpufs_queue_create(side->device, 4096, &queue));
    OK(gpufs_batch_create(&batch));
    for (int trip = 1; trip <= HAND_OFF_TRIPS; trip++) {
        for (int step = 0; step < 2; step++) {
            if (step == side->starts) {
                OK(side->by_queue ? gpufs_batch_wait(batch, side->own, GPUFS_GE, trip)
                                  : gpufs_marker_wait(side->own, GPUFS_GE, trip, GPUFS_FOREVER));
            } else {
                OK(side->by_queue ? gpufs_batch_set(batch, side->other, trip) : gpufs_marker_set(side->other, trip));
            }
        }
    }
    OK(gpufs_queue_run(queue, batch));
    gpufs_batch_free(batch);
    gpufs_queue_free(queue);
    return NULL;
}

static void measure_between(char **addresses) {
    const char *names[] = {"ann", "bob"};
    struct side sides[2] = {{.starts = true}};
    for (int i = 0; i < 2; i++) OK(gpufs_device_connect(addresses[i], NULL, &sides[i].device));
    for (int i = 0; i < 2; i++) {
        gpufs_buffer *buffer, *window;
        gpufs_bus_address address;
        OK(gpufs_buffer_create(sides[i].device, 4096, GPUFS_BUFFER_HOST, &buffer));
        OK(gpufs_buffer_share(buffer, &names[!i], 1));
        OK(gpufs_buffer_address(buffer, &address));
        OK(gpufs_buffer_window(sides[!i].device, &address, &window));
        OK(gpufs_buffer_marker(buffer, &sides[i].own));
        OK(gpufs_buffer_marker(window, &sides[!i].other));
    }
    for (int by_queue = 0; by_queue < 2; by_queue++) {
        double times[5 * ROUNDS];
        for (int round = 0; round < 5 * ROUNDS; round++) {
            pthread_t thread;
            for (int i = 0; i < 2; i++) sides[i].by_queue = by_queue, gpufs_marker_set(sides[i].own, 0);
            TIME(times[round], (pthread_create(&thread, NULL, play, &sides[1]), play(sides), pthread_join(thread, NULL)));
        }
        printf("a hand-off between two users' %s takes %.2f us\n", by_queue ? "queues" : "programs",
               1e6 * median(times, 5 * ROUNDS) / (2 * HAND_OFF_TRIPS));
    }
}

static void measure_arrivals(int count) {
    double *times = calloc(count, sizeof *times);
    for (int user = 0; user < count; user++) {
        char address[32];
        snprintf(address, sizeof address, "./u%d", user);
        struct job job;
        TIME(times[user], job = prepare(address, "tally.spv", 1); OK(gpufs_queue_run(new_queue(job), job.batch)));
    }
    double middle = median(times, count);
    printf("a new user's first run has ended after %.1f ms, and at worst %.1f ms\n", 1e3 * middle, 1e3 * times[count - 1]);
    fflush(stdout);
    while (getchar() != EOF) {}
}

int main(int count, char **words) {
    if (count == 2 && !strcmp(words[1], "peer")) peer();
    else if (count == 3 && !strcmp(words[1], "link")) measure_link(words[2]);
    else if (count == 5 && !strcmp(words[1], "beside")) measure_beside(words[2], words[3], atoi(words[4]));
    else if (count == 4 && !strcmp(words[1], "between")) measure_between(words + 2);
    else if (count == 3 && !strcmp(words[1], "arrivals")) measure_arrivals(atoi(words[2]));
    else return 2;
}
