// How the examples stop at a failure. A game would handle it instead.

#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>

#include "drumfire.h"
#include "memcheck.h"

static inline void require(bool holds, const char *complaint) {
    if (!holds) {
        (void)fprintf(stderr, "error: %s\n", complaint);
        exit(EXIT_FAILURE);
    }
}

static inline void check(DrumfireStatus status) {
    require(status == DRUMFIRE_STATUS_OK, drumfire_last_error());
}

#endif
