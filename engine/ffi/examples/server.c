// An echo server that lets in only players who give a name, and stops when the last one has left.
//
//     ./server 127.0.0.1:7777

#include <inttypes.h>

#include "check.h"

enum { NO_NAME = 1 };

// Returns how the number of players has changed.
static int handle(DrumfireServer *server, const DrumfireEvent *event) {
    switch (event->kind) {
    case DRUMFIRE_EVENT_KIND_JOINING:
        check(event->size > 0 ? drumfire_server_accept(server, event->player)
                              : drumfire_server_reject(server, event->player, NO_NAME, "no name"));
        return 0;
    case DRUMFIRE_EVENT_KIND_CONNECTED:
        printf("player %" PRIu64 " joined from %s\n", event->player, event->join->address);
        return 1;
    case DRUMFIRE_EVENT_KIND_MESSAGE:
        // A player can be full or gone at any moment, which is no reason to stop the server.
        if (drumfire_server_send(server, event->player, event->channel, 0, 0, event->data,
                                 event->size) != DRUMFIRE_STATUS_OK) {
            printf("no echo for player %" PRIu64 ": %s\n", event->player, drumfire_last_error());
        }
        return 0;
    case DRUMFIRE_EVENT_KIND_DISCONNECTED:
        printf("player %" PRIu64 " left: %s\n", event->player, event->reason->sentence);
        return -1;
    default:
        return 0;
    }
}

int main(int argc, char **argv) {
    require(argc == 2, "usage: server IP:PORT");
    DrumfireConfig *config = NULL;
    check(drumfire_config_new(&config));
    check(drumfire_config_enable_vetting(config));
    DrumfireServer *server = NULL;
    const DrumfireStatus status = drumfire_server_bind(argv[1], config, &server);
    drumfire_config_free(config);
    check(status);

    DrumfireServerInfo info;
    check(drumfire_server_info(server, &info));
    printf("listening on port %" PRIu32 "\n", info.port);

    int players = 0;
    bool visited = false;
    while (players > 0 || !visited) {
        (void)fflush(stdout);
        const DrumfireEvent *events = NULL;
        size_t count = 0;
        check(drumfire_server_poll(server, 1000, &events, &count));
        for (size_t i = 0; i < count; i++) {
            players += handle(server, &events[i]);
            visited = visited || players > 0;
        }
        check(drumfire_server_flush(server));
    }
    drumfire_server_free(server);
    return EXIT_SUCCESS;
}
