/* A slow link on loopback: `relay PORT MBIT_S ROUND_TRIP_US` listens on a free port of 127.0.0.1, which it prints, and
 * passes each connection on to PORT there. Each direction has that rate, and half of that delay. */

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { PIECE_BYTES = 16 << 10, PIECES = 256 };

static double ns_a_byte;
static int64_t delay_ns;

/* One direction of a connection. A piece with no bytes is its end. */
typedef struct {
    int from, to, arrived[2], left[2];
    struct { int64_t due; ssize_t len; char bytes[PIECE_BYTES]; } pieces[PIECES];
} Way;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void *take(void *argument) {
    Way *way = argument;
    int64_t free_at = 0;
    for (size_t index = 0;; index++) {
        char token;
        if (index >= PIECES && read(way->left[0], &token, 1) != 1) return NULL;
        ssize_t len = way->pieces[index % PIECES].len = read(way->from, way->pieces[index % PIECES].bytes, PIECE_BYTES);
        int64_t time = now();
        free_at = (free_at > time ? free_at : time) + (int64_t)(ns_a_byte * len);
        way->pieces[index % PIECES].due = free_at + delay_ns;
        if (write(way->arrived[1], "", 1) != 1 || len <= 0) return NULL;
    }
}

static void *give(void *argument) {
    Way *way = argument;
    char token;
    for (size_t index = 0; read(way->arrived[0], &token, 1) == 1; index++) {
        int64_t due = way->pieces[index % PIECES].due;
        ssize_t len = way->pieces[index % PIECES].len;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due / 1000000000, due % 1000000000}, NULL);
        if (len <= 0 || send(way->to, way->pieces[index % PIECES].bytes, len, MSG_NOSIGNAL) != len) break;
        if (write(way->left[1], "", 1) != 1) break;
    }
    shutdown(way->to, SHUT_RDWR);
    return NULL;
}

static void join(int from, int to) {
    Way *way = malloc(sizeof *way);
    pthread_t thread;
    if (!way || pipe(way->arrived) || pipe(way->left)) perror("relay"), exit(1);
    way->from = from, way->to = to;
    setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (pthread_create(&thread, NULL, take, way) || pthread_create(&thread, NULL, give, way)) perror("relay"), exit(1);
}

int main(int argc, char **argv) {
    if (argc != 4 || atof(argv[2]) <= 0) return fputs("usage: relay PORT MBIT_S ROUND_TRIP_US\n", stderr), 2;
    ns_a_byte = 8000 / atof(argv[2]), delay_ns = (int64_t)(500 * atof(argv[3]));
    prctl(PR_SET_TIMERSLACK, 1);
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}, server = own;
    server.sin_port = htons(atoi(argv[1]));
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, &own, sizeof own) || listen(listener, 64) || getsockname(listener, &own, &(socklen_t){sizeof own}))
        return perror("relay"), 1;
    printf("%d\n", ntohs(own.sin_port)), fflush(stdout);
    for (int client; (client = accept(listener, NULL, NULL)) >= 0;) {
        int onward = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(onward, &server, sizeof server)) close(client), close(onward);
        else join(client, onward), join(onward, client);
    }
    return perror("relay"), 1;
}
