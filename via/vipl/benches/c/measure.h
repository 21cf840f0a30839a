/*
 * The loops that time every contender. Two processes, on processors 0 and 1.
 *
 *     PROGRAM TRANSPORT latency|rate|bandwidth SIZE COUNT
 *
 * makes a run for each line of its input, and sleeps between them. For each it prints microseconds
 * one way, millions of messages a second, or 10^9 bytes a second.
 * The including file defines the four functions below.
 */
#ifndef MEASURE_H
#define MEASURE_H

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void open_link(void);
static void send_message(void);
static void receive_message(void);
static void finish_sends(void);

static const char *transport;
static size_t size;
static int side, streaming;
static int partner; /* a socket to the other process, for setting up */

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "cannot %s\n", what);
        _exit(1);
    }
}

static void exchange(const void *ours, void *theirs, size_t length) {
    require(write(partner, ours, length) == (ssize_t)length, "tell the other process");
    require(recv(partner, theirs, length, MSG_WAITALL) == (ssize_t)length, "hear from it");
}

static double clock_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double timed(long count) {
    /* Side 0 waits for the clock, or a stream could be under way before it is timed. */
    char signal = 0;
    exchange(&signal, &signal, 1);
    double start = clock_now();
    require((side ? write(partner, &signal, 1) : read(partner, &signal, 1)) == 1, "start");
    for (long turn = 0; turn < count; turn++) {
        if (side == 0)
            send_message();
        if (side == 1 || !streaming)
            receive_message();
        if (side == 1 && !streaming)
            send_message();
    }
    double elapsed = clock_now() - start;
    finish_sends();
    return elapsed;
}

/* Side 1 reads the input, and tells the other. */
static int run_is_wanted(void) {
    char own = side == 1 && getchar() != EOF, other = 0;
    exchange(&own, &other, 1);
    return own || other;
}

int main(int argc, char **argv) {
    int pair[2], status = 0;
    require(argc == 5, "run without TRANSPORT latency|rate|bandwidth SIZE COUNT");
    transport = argv[1];
    streaming = strcmp(argv[2], "latency") != 0;
    size = strtoul(argv[3], NULL, 10);
    long count = strtol(argv[4], NULL, 10);
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0, "make a socket pair");
    side = fork() != 0;
    partner = pair[side];
    close(pair[!side]);
    alarm(60);
    cpu_set_t processor;
    CPU_ZERO(&processor);
    CPU_SET(side, &processor);
    require(sched_setaffinity(0, sizeof processor, &processor) == 0, "use processors 0 and 1");

    open_link();
    double unit = strcmp(argv[2], "rate") == 0 ? 1e-6 : (double)size * 1e-9;
    for (alarm(0); run_is_wanted(); alarm(0)) {
        alarm(60);
        timed(count / 4);
        double each = timed(count) / (double)count;
        exchange(&status, &status, sizeof status);
        if (side == 1) {
            printf("%f\n", streaming ? unit / each : each / 2 * 1e6);
            fflush(stdout);
        }
    }
    require(side == 0 || (wait(&status) > 0 && status == 0), "finish the other process");
    return 0;
}

#endif
