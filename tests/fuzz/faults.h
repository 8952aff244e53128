/*
 * Allocations that fail on demand: those of common/, of jansson, and of any library that is linked
 * statically. A program that uses this is linked with the options in faults.wrap.
 */
#ifndef TESTS_FUZZ_FAULTS_H
#define TESTS_FUZZ_FAULTS_H

#include <stdbool.h>
#include <stddef.h>

struct fault {
    size_t at;    /* which allocation fails, counting from 1; 0 for none */
    bool lasting; /* all later ones fail too */
    size_t least; /* but only those of at least this many bytes, as when memory is nearly full */
};

void faults_start(struct fault fault);

/* Returns how many allocations were asked for since the start. */
size_t faults_stop(void);

/* While paused, allocations succeed and are not counted. Returns the previous setting. */
bool faults_pause(bool pause);

/* Names what the linker's --wrap option substitutes, and what it substitutes for. */
#define WRAPS(name) __asm__("__wrap_" #name)
#define REAL(name) __asm__("__real_" #name)

#endif
