// A program with a SIGTERM handler and arguments of its own hosts a server for a while.
//
//     ./guest --set serve.listen=127.0.0.1:7777

#include <signal.h>

#include "check.h"

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): a handler has no other state.
static volatile sig_atomic_t stops_asked = 0;

static void note_stop(int number) {
    (void)signal(number, note_stop);
    stops_asked = stops_asked + 1;
}

int main(int argc, char **argv) {
    require(signal(SIGTERM, note_stop) != SIG_ERR, "no handler could be set");
    DrumfireConfig *config = NULL;
    check(drumfire_config_new(&config));
    // It takes --config and --set, and skips the program's own arguments.
    check(drumfire_config_load(config, (const char *const *)argv + 1, (size_t)argc - 1));
    DrumfireServer *server = NULL;
    const DrumfireStatus status = drumfire_server_host(config, DRUMFIRE_SERVICE_SIGNALS, &server);
    drumfire_config_free(config);
    check(status);

    require(raise(SIGTERM) == 0, "no signal could be sent");
    for (bool is_over = false; !is_over;) {
        const DrumfireEvent *events = NULL;
        size_t count = 0;
        check(drumfire_server_poll(server, 10, &events, &count));
        check(drumfire_server_is_over(server, &is_over));
    }
    require(stops_asked == 0, "the program was told to stop before the drain was over");
    drumfire_server_free(server);
    require(stops_asked == 1, "the program was not told to stop after the drain");
    require(raise(SIGTERM) == 0 && stops_asked == 2, "the program has lost its handler");
    return EXIT_SUCCESS;
}
