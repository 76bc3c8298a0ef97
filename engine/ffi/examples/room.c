// Two players with tickets meet in a room. To be whole, this also plays the backend that mints the
// tickets; a real game must never ship its ticket key.
//
//     drumfire serve --set tickets.key_files=ticket.key &
//     ./room 127.0.0.1:7777 "$(cat ticket.key)"

#include <inttypes.h>
#include <string.h>

#include "check.h"

static DrumfireRoom *join(const char *address, const char *key, uint64_t account,
                          const char *name) {
    DrumfirePass pass;
    check(drumfire_ticket_mint(key, account, "", 300, "harbour", NULL, 0, &pass));

    DrumfireConfig *config = NULL;
    check(drumfire_config_new(&config));
    check(drumfire_config_set(config, "connection.connect_timeout", "20s"));
    check(drumfire_config_set_pass(config, pass.text));
    DrumfireRoom *room = NULL;
    const DrumfireStatus status = drumfire_room_join(address, config, "", 0, (const uint8_t *)name,
                                                     strlen(name), &room, NULL);
    drumfire_config_free(config);
    check(status);
    return room;
}

// Polls until an event of this kind comes. It lasts until the room's next poll.
static const DrumfireRoomEvent *next(DrumfireRoom *room, DrumfireRoomEventKind kind) {
    for (int polls = 0;; polls++) {
        require(polls < 60, "the relay fell silent");
        const DrumfireRoomEvent *events = NULL;
        size_t count = 0;
        check(drumfire_room_poll(room, 1000, &events, &count));
        for (size_t i = 0; i < count; i++) {
            if (events[i].kind == kind) {
                return &events[i];
            }
        }
    }
}

static bool holds(const DrumfireRoomEvent *event, const char *text) {
    return event->size == strlen(text) && memcmp(event->data, text, event->size) == 0;
}

static void say(DrumfireRoom *room, uint32_t to, const char *text) {
    check(drumfire_room_send(room, to, DRUMFIRE_CHANNEL_ORDERED, 0, (const uint8_t *)text,
                             strlen(text)));
    check(drumfire_room_flush(room));
}

int main(int argc, char **argv) {
    require(argc == 3, "usage: room HOST:PORT TICKET_KEY");
    DrumfireRoom *ada = join(argv[1], argv[2], 1815, "Ada");
    DrumfireRoom *alan = join(argv[1], argv[2], 1912, "Alan");

    const DrumfireRoomEvent *event = next(ada, DRUMFIRE_ROOM_EVENT_KIND_JOINED);
    require(holds(event, "Alan") && event->account == 1912, "somebody else joined");
    printf("member %" PRIu32 " joined, with account %" PRIu64 "\n", event->member, event->account);

    say(ada, DRUMFIRE_OTHERS, "hello, all");
    event = next(alan, DRUMFIRE_ROOM_EVENT_KIND_MESSAGE);
    require(holds(event, "hello, all") && !event->direct, "the greeting was changed");
    say(alan, event->member, "hello, you");
    event = next(ada, DRUMFIRE_ROOM_EVENT_KIND_MESSAGE);
    require(holds(event, "hello, you") && event->direct, "the answer was changed");

    drumfire_room_free(ada);
    event = next(alan, DRUMFIRE_ROOM_EVENT_KIND_HOST_CHANGED);
    DrumfireRoomInfo info;
    check(drumfire_room_info(alan, &info));
    require(event->member == info.me && info.members == 1, "the wrong member is host");
    printf("member %" PRIu32 " is now the host\n", info.host);
    drumfire_room_free(alan);
    return EXIT_SUCCESS;
}
