// Ranks regions by the round trip to their beacons.
//
//     ./ping eu.example.com us.example.com:3075

#include <inttypes.h>

#include "check.h"

int main(int argc, char **argv) {
    static DrumfirePing ranking[DRUMFIRE_MAX_REGIONS];
    require(argc > 1, "usage: ping HOST[:PORT]...");
    const char *const *addresses = (const char *const *)&argv[1];
    const size_t count = (size_t)argc - 1;
    check(drumfire_ping(addresses, count, ranking));

    for (size_t i = 0; i < count; i++) {
        if (ranking[i].reachable) {
            printf("%s: %" PRIu64 " us\n", addresses[ranking[i].index], ranking[i].latency_us);
        } else {
            printf("%s: %s\n", addresses[ranking[i].index], ranking[i].failure);
        }
    }
    return ranking[0].reachable ? EXIT_SUCCESS : EXIT_FAILURE;
}
