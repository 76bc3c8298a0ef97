// The C interface to drumfire. docs/guide/engines.md is its manual.
// Made by cbindgen from engine/ffi/src: run `.ci/clients header` instead of editing it.
//
// Errors     Every call that can fail returns a DrumfireStatus, and drumfire_last_error() says why.
//            A null or out-of-range argument is an error, unless the call says that it may be null.
// Ownership  Free each handle once, with its own *_free. The library keeps no pointer that you pass
//            in. You never free a pointer that it lends you, and each call says how long one lasts.
// Threads    Any thread may use any handle. Calls on one handle take turns. A server's poll or a
//            relay's step that waits gives way to another call; a client's holds it up.
//            No call may overlap the handle's *_free.
//            The only callback is a relay's hook, if you give it one.
// Text       UTF-8, ended by a zero byte. A data pointer may be null if its size is 0.
// Releases   Later ones add calls and enumeration values, and never change a call or a structure.

#ifndef DRUMFIRE_H
#define DRUMFIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The most regions that one call pings. Each takes a thread.
#define DRUMFIRE_MAX_REGIONS 256

// The code of a CLOSED_BY_PEER with which a server's operator removes a player.
#define DRUMFIRE_CODE_KICKED 4000000001

// The code of a REJECTED or a CLOSED_BY_PEER for a banned player. The text says why.
#define DRUMFIRE_CODE_BANNED 4000000002

// As the target of a send: every member but the sender.
#define DRUMFIRE_OTHERS 0

// As the owner of an entry: whoever is host, for DRUMFIRE_SCOPE_HOST.
#define DRUMFIRE_HOST 4294967295

// As the expected version of a write: whichever the entry has.
#define DRUMFIRE_ANY_VERSION 9223372036854775807

// How a call ended. Later releases may add failures.
enum DrumfireStatus
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It worked.
    DRUMFIRE_STATUS_OK = 0,
    // An argument is null, out of range or malformed, or names a channel that is not defined.
    DRUMFIRE_STATUS_INVALID_ARGUMENT = 1,
    // A setting is unknown or cannot work.
    DRUMFIRE_STATUS_BAD_SETTING = 2,
    // The address could not be understood or looked up.
    DRUMFIRE_STATUS_UNRESOLVED = 3,
    // The address could not be bound; most often, the port is taken.
    DRUMFIRE_STATUS_CANNOT_BIND = 4,
    // The client did not get in.
    DRUMFIRE_STATUS_CANNOT_CONNECT = 5,
    // The channel is over its budget, and nothing was queued. A WRITABLE event follows the next
    // flush, once there is room.
    DRUMFIRE_STATUS_FULL = 6,
    // There is no such connection or member now. One can go at any moment.
    DRUMFIRE_STATUS_NOT_CONNECTED = 7,
    // The message is over the limit for its delivery mode.
    DRUMFIRE_STATUS_TOO_LARGE = 8,
    // The system refused a thread or a socket.
    DRUMFIRE_STATUS_SYSTEM = 9,
    // A bug in drumfire. The handle is good only for freeing.
    DRUMFIRE_STATUS_INTERNAL = 10,
    // The server was shut down, and its last event has been polled.
    DRUMFIRE_STATUS_STOPPED = 11,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireStatus DrumfireStatus;
#else
typedef int32_t DrumfireStatus;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The kinds of reason.
enum DrumfireCause
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // None of these: see the sentence.
    DRUMFIRE_CAUSE_OTHER = 0,
    // This side's game closed it, with a code and a text.
    DRUMFIRE_CAUSE_CLOSED = 1,
    // The other side's game closed it, with a code and a text.
    DRUMFIRE_CAUSE_CLOSED_BY_PEER = 2,
    // The server's game turned the join down, with a code and a text.
    DRUMFIRE_CAUSE_REJECTED = 3,
    // The server refused the handshake; the code is a DrumfireRefusal.
    DRUMFIRE_CAUSE_REFUSED = 4,
    // The server or client was freed.
    DRUMFIRE_CAUSE_SHUTDOWN = 5,
    // Nothing arrived for "connection.timeout".
    DRUMFIRE_CAUSE_TIMED_OUT = 6,
    // One side kept sending but acknowledged nothing, or never finished joining.
    DRUMFIRE_CAUSE_STALLED = 7,
    // One side sent authentic data that breaks the protocol.
    DRUMFIRE_CAUSE_PROTOCOL_VIOLATION = 8,
    // Unfinished messages filled "limits.memory", at either end.
    DRUMFIRE_CAUSE_MEMORY_LIMIT = 9,
    // The server never answered.
    DRUMFIRE_CAUSE_UNREACHABLE = 10,
    // The path drops datagrams of full size: lower "network.max_datagram".
    DRUMFIRE_CAUSE_DATAGRAM_TOO_LARGE = 11,
    // The server's key is not the pinned one.
    DRUMFIRE_CAUSE_WRONG_SERVER_KEY = 12,
    // The server no longer has the connection, most likely because it has restarted.
    DRUMFIRE_CAUSE_RESET = 13,
    // The server's name could not be understood or looked up.
    DRUMFIRE_CAUSE_UNRESOLVED = 14,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireCause DrumfireCause;
#else
typedef uint32_t DrumfireCause;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The kinds of event. Each player has one CONNECTED, then the rest, then one DISCONNECTED. Skip
// kinds that you do not know.
enum DrumfireEventKind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // A player asks to join a server that vets: `join`, and the join data in `data` and `size`.
    // Answer with drumfire_server_accept or drumfire_server_reject. CONNECTED or JOIN_FAILED follows.
    // `reason` is null, unless the server is full or draining and asks only because places are kept.
    DRUMFIRE_EVENT_KIND_JOINING = 1,
    // A player is in: `join`, and on a server the join data in `data` and `size`.
    DRUMFIRE_EVENT_KIND_CONNECTED = 2,
    // A message arrived: `channel`, `data`, `size`, `age_us`.
    DRUMFIRE_EVENT_KIND_MESSAGE = 3,
    // The outcome of a message that asked for a receipt: `receipt`, `delivered`.
    DRUMFIRE_EVENT_KIND_RECEIPT = 4,
    // A channel that was full has room again: `channel`.
    DRUMFIRE_EVENT_KIND_WRITABLE = 5,
    // A player is gone: `reason`, `data_left`.
    DRUMFIRE_EVENT_KIND_DISCONNECTED = 6,
    // The server has words for every player: UTF-8 in `data` and `size`, unchecked, with no zero after.
    DRUMFIRE_EVENT_KIND_ANNOUNCEMENT = 7,
    // The server takes no new players, and will shut down. `age_us` is how long players may go on,
    // or UINT64_MAX if the server does not say.
    DRUMFIRE_EVENT_KIND_DRAINING = 8,
    // A player who was JOINING is not let in, and nothing more is heard of them: `reason`.
    DRUMFIRE_EVENT_KIND_JOIN_FAILED = 9,
    // A player's game has not polled for 30 seconds, though its connection lives.
    DRUMFIRE_EVENT_KIND_IDLE = 10,
    // It polls again.
    DRUMFIRE_EVENT_KIND_ACTIVE = 11,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireEventKind DrumfireEventKind;
#else
typedef uint32_t DrumfireEventKind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a hook is asked about. Allow kinds that you do not know.
enum DrumfireVettingKind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // A join, with the profile in `data`. A refusal is DRUMFIRE_DISMISSAL_REFUSED.
    DRUMFIRE_VETTING_KIND_JOIN = 1,
    // A message: `channel`, `key`, `data`. A refused one is dropped.
    DRUMFIRE_VETTING_KIND_MESSAGE = 2,
    // A write of the property `name`, with `data` empty for a removal. A refusal is
    // DRUMFIRE_DENIAL_FORBIDDEN.
    DRUMFIRE_VETTING_KIND_PROPERTY = 3,
    // The same, of the retained message `key`.
    DRUMFIRE_VETTING_KIND_RETAINED = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireVettingKind DrumfireVettingKind;
#else
typedef uint32_t DrumfireVettingKind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The kinds of room event. Skip kinds that you do not know.
enum DrumfireRoomEventKind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The first event: `member` is this player. JOINED follows for each who was there before.
    DRUMFIRE_ROOM_EVENT_KIND_WELCOMED = 1,
    // Another `member` is in the room: `account`, and their unchecked profile in `data` and `size`.
    DRUMFIRE_ROOM_EVENT_KIND_JOINED = 2,
    // A `member` is gone: the same as for JOINED, and `departure`.
    DRUMFIRE_ROOM_EVENT_KIND_LEFT = 3,
    // `member` is host from now on.
    DRUMFIRE_ROOM_EVENT_KIND_HOST_CHANGED = 4,
    // A message from `member`: `channel`, `key`, `direct`, `data`, `size`, `age_us`.
    DRUMFIRE_ROOM_EVENT_KIND_MESSAGE = 5,
    // A channel that was full has room again: `channel`.
    DRUMFIRE_ROOM_EVENT_KIND_WRITABLE = 6,
    // The connection has ended: `reason`.
    DRUMFIRE_ROOM_EVENT_KIND_DISCONNECTED = 7,
    // A `member` lost their connection, and the room holds their place.
    DRUMFIRE_ROOM_EVENT_KIND_AWAY = 8,
    // A `member` who was away has returned.
    DRUMFIRE_ROOM_EVENT_KIND_BACK = 9,
    // The host has closed the room to newcomers.
    DRUMFIRE_ROOM_EVENT_KIND_LOCKED = 10,
    // The host has opened it again.
    DRUMFIRE_ROOM_EVENT_KIND_UNLOCKED = 11,
    // `member` wrote a property or a retained message: `key`, `data`, `size`, and the detail. A
    // newcomer gets one for each entry.
    DRUMFIRE_ROOM_EVENT_KIND_CHANGED = 12,
    // The relay has carried out a command, or denied it: see the detail. After a denial as over a
    // limit, `key` is the DrumfireRoomLimit, and `data` and `size` are a sentence that names it.
    DRUMFIRE_ROOM_EVENT_KIND_ANSWERED = 13,
    // A page of the list of rooms: see the detail.
    DRUMFIRE_ROOM_EVENT_KIND_LISTED = 14,
    // Text from whoever runs the server, in `data` and `size`, with no zero byte at its end.
    DRUMFIRE_ROOM_EVENT_KIND_ANNOUNCEMENT = 15,
    // The server takes no new players, and will shut down. `age_us` is how long members may go on,
    // or UINT64_MAX if the server does not say.
    DRUMFIRE_ROOM_EVENT_KIND_DRAINING = 16,
    // The room's capacity or listing has changed: see drumfire_room_info and drumfire_room_is_listed.
    DRUMFIRE_ROOM_EVENT_KIND_RECONFIGURED = 17,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireRoomEventKind DrumfireRoomEventKind;
#else
typedef uint32_t DrumfireRoomEventKind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a member came to be gone.
enum DrumfireDeparture
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // They closed their connection.
    DRUMFIRE_DEPARTURE_QUIT = 0,
    // Their connection timed out or failed.
    DRUMFIRE_DEPARTURE_LOST = 1,
    // They could not keep up with the room's reliable messages.
    DRUMFIRE_DEPARTURE_TOO_SLOW = 2,
    // The relay closed them for any other cause.
    DRUMFIRE_DEPARTURE_REMOVED = 3,
    // The host removed them.
    DRUMFIRE_DEPARTURE_KICKED = 4,
    // The host removed them for good.
    DRUMFIRE_DEPARTURE_BANNED = 5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireDeparture DrumfireDeparture;
#else
typedef uint32_t DrumfireDeparture;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Why the relay did not carry out a command.
enum DrumfireDenial
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It did.
    DRUMFIRE_DENIAL_NONE = 0,
    // The relay does not know the command, or this library does not know its answer.
    DRUMFIRE_DENIAL_UNSUPPORTED = 1,
    // The command, the scope or the listed property is the host's alone.
    DRUMFIRE_DENIAL_NOT_HOST = 2,
    // The target is no other member, or is away or idle and so cannot be host.
    DRUMFIRE_DENIAL_NO_SUCH_MEMBER = 3,
    // The entry has another version than the expected one.
    DRUMFIRE_DENIAL_CONFLICT = 4,
    // It would pass a limit, which the event names.
    DRUMFIRE_DENIAL_OVER_LIMIT = 5,
    // The target's ticket names the room, or they are the host whom the sender stands in for; the
    // room cannot be listed; or the game's hook refused.
    DRUMFIRE_DENIAL_FORBIDDEN = 6,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireDenial DrumfireDenial;
#else
typedef uint32_t DrumfireDenial;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What made a send return FULL.
enum DrumfireLimit
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // No send has.
    DRUMFIRE_LIMIT_NONE = 0,
    // The player's channel holds its budget.
    DRUMFIRE_LIMIT_CHANNEL_BUDGET = 1,
    // The server is short of "limits.memory", and the player's channel holds its share of it.
    DRUMFIRE_LIMIT_SERVER_MEMORY = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireLimit DrumfireLimit;
#else
typedef uint32_t DrumfireLimit;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What drumfire_server_host and drumfire_relay_host can run beside a server.
enum DrumfireService
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // /metrics, /healthz and /readyz, on "metrics.listen".
    DRUMFIRE_SERVICE_METRICS = 1,
    // SIGTERM or SIGINT drains the server, and a second exits. SIGHUP reads the ticket keys again.
    // The free puts back your own handler, and calls it for the signal that began the drain.
    DRUMFIRE_SERVICE_SIGNALS = 2,
    // Reports to Agones or Thundernetes, if the environment names one.
    DRUMFIRE_SERVICE_FLEET = 4,
    // Enforces "admin.ban_file", answers `drumfire admin` at "admin.socket", and logs players.
    DRUMFIRE_SERVICE_ADMIN = 8,
    // All of the above.
    DRUMFIRE_SERVICE_ALL = 15,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireService DrumfireService;
#else
typedef uint32_t DrumfireService;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The ids of channels. The first five are ready-made, each with the delivery mode of its name.
enum DrumfireChannel
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    DRUMFIRE_CHANNEL_UNRELIABLE = 0,
    DRUMFIRE_CHANNEL_SEQUENCED = 1,
    DRUMFIRE_CHANNEL_RELIABLE = 2,
    DRUMFIRE_CHANNEL_ORDERED = 3,
    DRUMFIRE_CHANNEL_LATEST = 4,
    // The first of the 64 that a game may define.
    DRUMFIRE_CHANNEL_CUSTOM = 5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireChannel DrumfireChannel;
#else
typedef uint32_t DrumfireChannel;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a channel guarantees about its messages.
enum DrumfireDelivery
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Arrives whole or not at all, at most once.
    DRUMFIRE_DELIVERY_UNRELIABLE = 0,
    // Unreliable, and never older than a message already delivered with the same key.
    DRUMFIRE_DELIVERY_SEQUENCED = 1,
    // Arrives exactly once, in any order.
    DRUMFIRE_DELIVERY_RELIABLE = 2,
    // Arrives exactly once, in the order sent.
    DRUMFIRE_DELIVERY_RELIABLE_ORDERED = 3,
    // The newest message of each key arrives; those that it superseded need not.
    DRUMFIRE_DELIVERY_RELIABLE_LATEST = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireDelivery DrumfireDelivery;
#else
typedef uint32_t DrumfireDelivery;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Why a server refused a handshake.
enum DrumfireRefusal
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    DRUMFIRE_REFUSAL_OTHER = 0,
    DRUMFIRE_REFUSAL_FULL = 1,
    DRUMFIRE_REFUSAL_DRAINING = 2,
    DRUMFIRE_REFUSAL_BUSY = 3,
    DRUMFIRE_REFUSAL_WIRE_VERSION = 4,
    DRUMFIRE_REFUSAL_GAME = 5,
    DRUMFIRE_REFUSAL_GAME_VERSION = 6,
    DRUMFIRE_REFUSAL_CHANNELS = 7,
    DRUMFIRE_REFUSAL_TICKET_REQUIRED = 8,
    DRUMFIRE_REFUSAL_TICKET_INVALID = 9,
    DRUMFIRE_REFUSAL_TICKET_EXPIRED = 10,
    DRUMFIRE_REFUSAL_TICKET_USED = 11,
    DRUMFIRE_REFUSAL_TICKET_AUDIENCE = 12,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireRefusal DrumfireRefusal;
#else
typedef uint32_t DrumfireRefusal;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Why a relay did not let a player into a room, or put them out.
enum DrumfireDismissal
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    DRUMFIRE_DISMISSAL_BAD_REQUEST = 1,
    DRUMFIRE_DISMISSAL_WRONG_ROOM = 2,
    DRUMFIRE_DISMISSAL_ROOM_FULL = 3,
    DRUMFIRE_DISMISSAL_TOO_MANY_ROOMS = 4,
    DRUMFIRE_DISMISSAL_TOO_SLOW = 5,
    DRUMFIRE_DISMISSAL_BAD_MESSAGE = 6,
    DRUMFIRE_DISMISSAL_TOO_LARGE = 7,
    DRUMFIRE_DISMISSAL_OVERLOADED = 8,
    DRUMFIRE_DISMISSAL_NO_SUCH_ROOM = 9,
    DRUMFIRE_DISMISSAL_ROOM_EXISTS = 10,
    DRUMFIRE_DISMISSAL_ROOM_LOCKED = 11,
    DRUMFIRE_DISMISSAL_KICKED = 12,
    DRUMFIRE_DISMISSAL_BANNED = 13,
    DRUMFIRE_DISMISSAL_PLACE_GONE = 14,
    DRUMFIRE_DISMISSAL_REPLACED = 15,
    DRUMFIRE_DISMISSAL_TOO_MANY_GUESSES = 16,
    DRUMFIRE_DISMISSAL_REFUSED = 17,
    DRUMFIRE_DISMISSAL_NOT_INVITED = 18,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireDismissal DrumfireDismissal;
#else
typedef uint32_t DrumfireDismissal;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Which room a request leads to.
enum DrumfireRoomMode
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The one of that name, which is created if need be.
    DRUMFIRE_ROOM_MODE_JOIN_OR_CREATE = 0,
    // A new one of that name.
    DRUMFIRE_ROOM_MODE_CREATE = 1,
    // The one of that name, which must exist.
    DRUMFIRE_ROOM_MODE_EXISTING = 2,
    // A listed one with a free place, the properties, and the capacity if given; or else a new one.
    DRUMFIRE_ROOM_MODE_QUICK = 3,
    // A new one that others enter with the code from drumfire_room_standing.
    DRUMFIRE_ROOM_MODE_PRIVATE = 4,
    // The private one with that code.
    DRUMFIRE_ROOM_MODE_BY_CODE = 5,
    // One of the player's own, to list the others from.
    DRUMFIRE_ROOM_MODE_LOBBY = 6,
    // The one that holds a place for that secret, from drumfire_room_standing.
    DRUMFIRE_ROOM_MODE_RETURNING = 7,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireRoomMode DrumfireRoomMode;
#else
typedef uint32_t DrumfireRoomMode;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Whose state a member writes.
enum DrumfireScope
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The room's: it stays when the writer leaves, and any member may change it.
    DRUMFIRE_SCOPE_ROOM = 0,
    // The writer's own: it leaves with them.
    DRUMFIRE_SCOPE_ME = 1,
    // The host's: only whoever is host may change it, and it stays. Its owner is DRUMFIRE_HOST.
    DRUMFIRE_SCOPE_HOST = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireScope DrumfireScope;
#else
typedef uint32_t DrumfireScope;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The commands of drumfire_room_command. All but the first two are for the host.
enum DrumfireRoomCommand
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Starts taking what is sent to a group, from 0 to 255.
    DRUMFIRE_ROOM_COMMAND_SUBSCRIBE = 0,
    // Stops that.
    DRUMFIRE_ROOM_COMMAND_UNSUBSCRIBE = 1,
    // Removes a member, who may join again.
    DRUMFIRE_ROOM_COMMAND_KICK = 2,
    // Removes a member, and refuses their account, or else their address, from now on.
    DRUMFIRE_ROOM_COMMAND_BAN = 3,
    // With 1, closes the room to newcomers; with 0, opens it again.
    DRUMFIRE_ROOM_COMMAND_LOCK = 4,
    // Makes another member the host.
    DRUMFIRE_ROOM_COMMAND_HAND_OVER = 5,
    // Changes the most members that the room takes; 0 is the server's limit. Nobody is removed.
    DRUMFIRE_ROOM_COMMAND_SET_CAPACITY = 6,
    // With 1, puts the room on the public list; with 0, takes it off.
    DRUMFIRE_ROOM_COMMAND_SET_LISTED = 7,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireRoomCommand DrumfireRoomCommand;
#else
typedef uint32_t DrumfireRoomCommand;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The limit behind DRUMFIRE_DENIAL_OVER_LIMIT.
enum DrumfireRoomLimit
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // There was none, or the relay does not say.
    DRUMFIRE_ROOM_LIMIT_NONE = 0,
    // "rooms.member_state".
    DRUMFIRE_ROOM_LIMIT_MEMBER_STATE = 1,
    // "rooms.state".
    DRUMFIRE_ROOM_LIMIT_ROOM_STATE = 2,
    // The state of all rooms: a quarter of "limits.memory".
    DRUMFIRE_ROOM_LIMIT_SERVER_STATE = 3,
    // 64 bytes for a listed property.
    DRUMFIRE_ROOM_LIMIT_LISTED_VALUE = 4,
    // Eight listed properties.
    DRUMFIRE_ROOM_LIMIT_LISTED_PROPERTIES = 5,
    // 256 bans.
    DRUMFIRE_ROOM_LIMIT_BANS = 6,
    // "rooms.capacity".
    DRUMFIRE_ROOM_LIMIT_CAPACITY = 7,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum DrumfireRoomLimit DrumfireRoomLimit;
#else
typedef uint32_t DrumfireRoomLimit;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A connection to a server. It has a network thread of its own, so a game that is busy loading a
// level is not timed out.
typedef struct DrumfireClient DrumfireClient;

// Settings, channels and keys. Each side ignores what concerns only the other.
typedef struct DrumfireConfig DrumfireConfig;

// A server that runs game `rooms`, as `drumfire serve` does.
typedef struct DrumfireRelay DrumfireRelay;

// A member of a room on a server that runs `drumfire serve --game rooms`, with a connection and a
// network thread of its own.
typedef struct DrumfireRoom DrumfireRoom;

// A game server and its threads.
typedef struct DrumfireServer DrumfireServer;

// Why a connection ended or never began.
typedef struct {
    DrumfireCause cause;
    // The game's own code, or a DrumfireRefusal, as the cause says; or else 0. From a relay, the
    // game's code is a DrumfireDismissal.
    uint32_t code;
    // The game's own words, unchecked and unescaped; or else empty.
    char text[256];
    // All of it as an English sentence, fit for a log.
    char sentence[512];
} DrumfireReason;

// Where a player joined from, and what their ticket says.
typedef struct {
    // The backend's id for the player, if `has_ticket`.
    uint64_t account;
    const uint8_t *ticket_data;
    size_t ticket_data_size;
    // "IP:PORT"; on a client, the server's.
    char address[72];
    // The room that the ticket names, or else empty.
    char room[64];
    bool has_ticket;
} DrumfireJoin;

// Something that happened to a client or a server. Fields that its kind does not name are zero,
// but `data` is never null.
typedef struct {
    DrumfireEventKind kind;
    uint32_t channel;
    // Whom it concerns; on a client, 0. A server never uses an id twice.
    uint64_t player;
    // The number that the send gave.
    uint64_t receipt;
    // How long before the poll the message reached the socket, in microseconds. For DRAINING, the
    // time that is left.
    uint64_t age_us;
    const uint8_t *data;
    size_t size;
    const DrumfireJoin *join;
    const DrumfireReason *reason;
    // If true, the other game has the message or will be handed it. If false, it may or may not.
    bool delivered;
    // Whether either side is known to have had reliable data that was not acknowledged.
    bool data_left;
} DrumfireEvent;

// The state of the link to a player or to the server. Times are in microseconds.
typedef struct {
    // The smoothed round-trip time, without the time that either game takes to poll.
    uint64_t rtt_us;
    // Its mean deviation.
    uint64_t jitter_us;
    // The time since the server started. On a client it is an estimate, and 0 until there is one.
    uint64_t server_time_us;
    // The bytes a second that congestion control allows.
    uint64_t rate;
    // How many more bytes can leave within the tick that was asked about.
    uint64_t sendable;
    // The share of the last hundred or so datagrams sent that were lost, from 0 to 1.
    float loss;
} DrumfireLink;

// How a connection has adapted to its path.
typedef struct {
    // The most bytes that this end now puts in a datagram.
    uint32_t datagram_size;
    // The parity sent with the latest fragmented message, as a share of its size.
    float parity;
    // The share of the last hundred or so fragmented messages received that needed parity.
    float repaired;
} DrumfirePath;

// One line of the log: its time, its level and its message.
typedef struct {
    // Empty if there was no line. A longer one is cut.
    char text[1024];
} DrumfireLogLine;

// What a ping found out about one region.
typedef struct {
    // The mean round trip in microseconds, without the lowest and the highest; 0 if unreachable.
    uint64_t latency_us;
    // The mean difference between one round trip and the next; 0 if unreachable.
    uint64_t jitter_us;
    // Which of the addresses this is, from 0.
    uint32_t index;
    // The share of pings without an answer in time, from 0 to 1.
    float loss;
    // Why it is unreachable, or else empty.
    char failure[128];
    bool reachable;
} DrumfirePing;

// What a relay's hook is asked about. It lasts for the call.
typedef struct {
    DrumfireVettingKind kind;
    // The sender; 0 for a join.
    uint32_t member;
    // A message's channel, or a write's DrumfireScope.
    uint32_t channel;
    uint32_t key;
    // The account that the player's ticket vouches for, if `has_account`.
    uint64_t account;
    const uint8_t *data;
    size_t size;
    // Empty for the lobby.
    char room[64];
    char name[64];
    bool has_account;
    // Whether a write is of the room's or the host's state, and not the member's own.
    bool for_room;
} DrumfireVetting;

// Returns whether to allow it. It must not call the relay, throw, or jump out.
typedef bool (*DrumfireHook)(void *context, const DrumfireVetting *vetting);

// Where a server listens, and how clients know it.
typedef struct {
    // The port, also when it was left to the system.
    uint32_t port;
    // The "drumfire-public-key-1-..." that clients can pin.
    char public_key[96];
} DrumfireServerInfo;

// A listed property: a name of at most 63 bytes, and a value of at most 64.
typedef struct {
    const char *name;
    const uint8_t *value;
    size_t size;
} DrumfireProperty;

// Asks for a place in a room. Zero every field that you do not need. `capacity`, `listed`,
// `properties`, `hold_ms` and `linger_ms` describe the room if this request creates it.
typedef struct {
    // A DrumfireRoomMode.
    uint32_t mode;
    // 0 for the server's limit.
    uint32_t capacity;
    // How long the room holds the place of a member who lost their connection.
    uint32_t hold_ms;
    // How long the room outlives its last member.
    uint32_t linger_ms;
    // The room's name, the join code or the secret, as the mode says. Null is empty.
    const char *name;
    // Up to 255 bytes that every member is shown.
    const uint8_t *profile;
    size_t profile_size;
    // Up to eight, which the list shows and filters by, and which only the host may change.
    const DrumfireProperty *properties;
    size_t property_count;
    // Whether the room is on the public list.
    bool listed;
} DrumfireRoomRequest;

// Something that happened in a room. Fields that its kind does not name are zero, but `data` is
// never null. drumfire_room_detail gives the rest.
typedef struct {
    DrumfireRoomEventKind kind;
    // Ids rise in the order of joining, from 1, and a room never uses one twice.
    uint32_t member;
    uint32_t channel;
    // The sender's key.
    uint32_t key;
    // The account that the member's ticket vouches for, if `has_account`.
    uint64_t account;
    // How long before the poll the message reached the socket, in microseconds.
    uint64_t age_us;
    const uint8_t *data;
    size_t size;
    const DrumfireReason *reason;
    DrumfireDeparture departure;
    bool has_account;
    // Whether the message was addressed to this member: alone, in a list, or as the host.
    bool direct;
} DrumfireRoomEvent;

// A room on the public list. Its name and properties are other players' unchecked bytes.
typedef struct {
    const DrumfireProperty *properties;
    size_t property_count;
    uint32_t capacity;
    uint32_t free_places;
    char name[64];
    bool locked;
} DrumfireListing;

// The rest of a room event. Fields that its kind does not name are zero.
typedef struct {
    // CHANGED: the entry's version from now on.
    uint64_t version;
    // LISTED: the `after` of the next page, or 0 on the last.
    uint64_t next;
    // LISTED: the page, which lasts as long as the event.
    const DrumfireListing *rooms;
    size_t room_count;
    // ANSWERED and LISTED: the number that the command was given.
    uint32_t command;
    // ANSWERED: how it went.
    DrumfireDenial denial;
    // CHANGED: the member who owns the entry, 0 for the room, or DRUMFIRE_HOST.
    uint32_t owner;
    // MESSAGE: the group that it was sent to, if `has_group`.
    uint32_t group;
    // CHANGED: the property's name, if `is_property`. Otherwise it is the retained message with the
    // event's `key`.
    char name[64];
    bool is_property;
    // CHANGED: whether the entry is gone.
    bool removed;
    bool has_group;
    // DISCONNECTED: whether reliable data to or from the relay was left behind.
    bool data_left;
} DrumfireRoomDetail;

// A room as of the last poll.
typedef struct {
    // This player.
    uint32_t me;
    // The host.
    uint32_t host;
    // How many are there, this player included.
    uint32_t members;
    // The most that it takes.
    uint32_t capacity;
    char name[64];
} DrumfireRoomInfo;

// A property or a retained message.
typedef struct {
    // 0 if there is none.
    uint64_t version;
    // Lent until the next poll or the free.
    const uint8_t *data;
    size_t size;
    // Who wrote it.
    uint32_t by;
} DrumfireEntry;

// What a player needs in order to come back, or to invite others.
typedef struct {
    // This player's right to return. Save it where a restarted game finds it.
    char secret[40];
    // A private room's join code, or else empty.
    char code[16];
    bool locked;
} DrumfireRoomStanding;

// What a backend hands to a player, over a secure channel, for drumfire_config_set_pass.
typedef struct {
    char text[768];
} DrumfirePass;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Connects to "HOST:PORT", and blocks until the server has let the player in or the attempt has
// failed. `config` may be null for the defaults. `why_not` may be null, and is filled in when the
// status is CANNOT_CONNECT. On any failure, `*client` is null.
DrumfireStatus drumfire_client_connect(const char *address,
                                       const DrumfireConfig *config,
                                       DrumfireClient **client,
                                       DrumfireReason *why_not);

// Like drumfire_client_connect, but returns at once, even before a name has been looked up. The
// first event is CONNECTED, or DISCONNECTED with the reason why not. To cancel, close or free it.
DrumfireStatus drumfire_client_begin_connect(const char *address,
                                             const DrumfireConfig *config,
                                             DrumfireClient **client);

// Frees a client, which may be null. If it is still connected, this closes it and blocks while its
// reliable data keeps arriving: see "connection.close_deadline".
void drumfire_client_free(DrumfireClient *client);

// Lends all that has happened since the last poll, sorted, until the next poll or the free. If
// nothing has, it first waits for up to `timeout_ms`; a game loop passes 0.
DrumfireStatus drumfire_client_poll(DrumfireClient *client,
                                    uint32_t timeout_ms,
                                    const DrumfireEvent **events,
                                    size_t *count);

// Copies and queues a message, until the flush. On a sequenced or reliable-latest channel it
// supersedes only messages with the same `key`. A `receipt` other than 0 asks for a RECEIPT event
// with that number.
DrumfireStatus drumfire_client_send(DrumfireClient *client,
                                    uint32_t channel,
                                    uint32_t key,
                                    uint64_t receipt,
                                    const uint8_t *data,
                                    size_t size);

// Sends what has been queued. Call it once a tick.
DrumfireStatus drumfire_client_flush(DrumfireClient *client);

// Flushes and begins to close, without waiting; DISCONNECTED follows once the reliable data has
// arrived. The server is told the code and the first 255 bytes of the text.
DrumfireStatus drumfire_client_close(DrumfireClient *client, uint32_t code, const char *text);

// Like drumfire_client_close, but at once: what is still queued is dropped.
DrumfireStatus drumfire_client_abort(DrumfireClient *client, uint32_t code, const char *text);

// Estimates, while connected, the tick that the server is in and the first that will see a message
// flushed now. Tick n begins when drumfire_server_time is n / `rate` seconds.
DrumfireStatus drumfire_client_ticks(DrumfireClient *client,
                                     uint32_t rate,
                                     double *server_tick,
                                     uint64_t *arrival_tick);

// The state of the link, while connected. `tick_us` is the tick that `sendable` is for.
DrumfireStatus drumfire_client_link(DrumfireClient *client,
                                    uint32_t tick_us,
                                    DrumfireLink *link);

// The microseconds since the server was last heard, while connected. An idle server is heard every
// second or two. The figures of the link stand still while this grows.
DrumfireStatus drumfire_client_silence(DrumfireClient *client, uint64_t *silence_us);

// The datagram size and the parity on the path to the server.
DrumfireStatus drumfire_client_path(DrumfireClient *client, DrumfirePath *path);

// Makes a config with the defaults.
DrumfireStatus drumfire_config_new(DrumfireConfig **config);

// Frees a config, which may be null. What was started from it has a copy of its own.
void drumfire_config_free(DrumfireConfig *config);

// Changes one of the settings in docs/reference/settings.md, such as "connection.timeout" to "5s".
DrumfireStatus drumfire_config_set(DrumfireConfig *config,
                                   const char *key,
                                   const char *value);

// Reads the layers of docs/reference/settings.md over the config: each "--config FILE" among the arguments,
// the DRUMFIRE_SECTION__KEY variables, and each "--set KEY=VALUE". It skips other arguments, so
// pass all of main's. On a failure the config stays as it was.
DrumfireStatus drumfire_config_load(DrumfireConfig *config,
                                    const char *const *arguments,
                                    size_t count);

// Defines a channel from 5 to 68, or redefines a ready-made one. Both ends must agree on each
// channel's DrumfireDelivery; the rest is the sender's own affair. A higher `priority` (-128 to
// 127) goes first, and channels of one priority share by `weight` (to 255). `budget` is the bytes
// that may wait (to 512 MiB), and `expiry_ms` how long an unreliable message may. Zero gives the
// default for each.
DrumfireStatus drumfire_config_set_channel(DrumfireConfig *config,
                                           uint32_t channel,
                                           uint32_t delivery,
                                           int32_t priority,
                                           uint32_t weight,
                                           uint32_t budget,
                                           uint32_t expiry_ms);

// Gives a client up to 512 bytes to send, encrypted, as it joins: a name, a password. Joining a
// room sends its own instead.
DrumfireStatus drumfire_config_set_join_data(DrumfireConfig *config,
                                             const uint8_t *data,
                                             size_t size);

// Has a client join with a ticket: the text "drumfire-ticket-1-..." from the game's backend.
DrumfireStatus drumfire_config_set_pass(DrumfireConfig *config, const char *pass);

// Has a client without a ticket accept only the server with this "drumfire-public-key-1-...".
DrumfireStatus drumfire_config_set_pinned_key(DrumfireConfig *config, const char *key);

// Gives a server a lasting identity, a "drumfire-server-key-1-...", in place of a new one at each
// start.
DrumfireStatus drumfire_config_set_server_key(DrumfireConfig *config, const char *key);

// Adds a "drumfire-ticket-key-1-..." whose tickets a server accepts.
DrumfireStatus drumfire_config_add_ticket_key(DrumfireConfig *config, const char *key);

// Has a server's game decide who gets in, by answering each JOINING event.
DrumfireStatus drumfire_config_enable_vetting(DrumfireConfig *config);

// Starts the log, at the config's "log.level"; `config` may be null. With `to_stderr` a thread
// writes the lines there; without it, up to 1,024 wait for drumfire_log_read. Only the first call
// in a process counts, and after it the library must not be unloaded.
DrumfireStatus drumfire_log_start(DrumfireConfig *config, bool to_stderr);

// Takes the oldest line that is waiting. It never waits itself.
DrumfireStatus drumfire_log_read(DrumfireLogLine *line);

// Pings the beacon at each "HOST[:PORT]", all at once, and fills `ranking` with `count` results:
// best first, and the unreachable last. It blocks for ten round trips to the farthest; a silent
// address takes 750 ms.
DrumfireStatus drumfire_ping(const char *const *addresses, size_t count, DrumfirePing *ranking);

// Binds as drumfire_server_bind does. The "rooms" settings apply, but for workers and gather.
// `hook`, which may be null, is called with `context` inside drumfire_relay_step and
// drumfire_relay_free, on their thread, and at no other time.
DrumfireStatus drumfire_relay_bind(const char *address,
                                   const DrumfireConfig *config,
                                   DrumfireHook hook,
                                   void *context,
                                   DrumfireRelay **relay);

// Starts a relay as drumfire_server_host starts a server. Its metrics and its admin socket also
// show the rooms. `hook` is as for drumfire_relay_bind. Ask drumfire_relay_is_over after each step.
DrumfireStatus drumfire_relay_host(DrumfireConfig *config,
                                   uint32_t services,
                                   DrumfireHook hook,
                                   void *context,
                                   DrumfireRelay **relay);

// As drumfire_server_is_over. A drain also waits for the places that rooms hold.
DrumfireStatus drumfire_relay_is_over(const DrumfireRelay *relay, bool *over);

// As drumfire_server_metrics_port.
DrumfireStatus drumfire_relay_metrics_port(const DrumfireRelay *relay, uint32_t *port);

// Frees a relay, which may be null. It passes on what it holds, and then blocks as
// drumfire_server_free does.
void drumfire_relay_free(DrumfireRelay *relay);

// Does the relay's work, after waiting up to `timeout_ms` for any. Call it once a tick with 0, or
// in a loop on a thread of its own.
DrumfireStatus drumfire_relay_step(const DrumfireRelay *relay, uint32_t timeout_ms);

// The relay's port and public key.
DrumfireStatus drumfire_relay_info(const DrumfireRelay *relay, DrumfireServerInfo *info);

// Sends the first 255 bytes of the text to every member, as ANNOUNCEMENT.
DrumfireStatus drumfire_relay_announce(const DrumfireRelay *relay, const char *text);

// Connects as drumfire_client_connect does, and blocks until the player is in the room, which is
// created if it does not exist. `name` has at most 63 bytes; an empty one stands for the room that
// the ticket names. `capacity` limits a room that this call creates, or is 0 for the server's
// limit. `profile` is up to 255 bytes that every member is shown.
DrumfireStatus drumfire_room_join(const char *address,
                                  const DrumfireConfig *config,
                                  const char *name,
                                  uint32_t capacity,
                                  const uint8_t *profile,
                                  size_t profile_size,
                                  DrumfireRoom **room,
                                  DrumfireReason *why_not);

// Like drumfire_room_join, for any request.
DrumfireStatus drumfire_room_enter(const char *address,
                                   const DrumfireConfig *config,
                                   const DrumfireRoomRequest *request,
                                   DrumfireRoom **room,
                                   DrumfireReason *why_not);

// Like drumfire_room_enter, but returns at once. The first event is WELCOMED, or DISCONNECTED with
// the reason why not.
DrumfireStatus drumfire_room_begin_enter(const char *address,
                                         const DrumfireConfig *config,
                                         const DrumfireRoomRequest *request,
                                         DrumfireRoom **room);

// Frees a room, which may be null. If the player is still in it, they leave, and this blocks while
// their reliable data keeps arriving: see "connection.close_deadline".
void drumfire_room_free(DrumfireRoom *room);

// Like drumfire_room_join, but returns at once, even before a name has been looked up. The first
// event is WELCOMED, or DISCONNECTED with the reason why not. To cancel, leave or free it.
DrumfireStatus drumfire_room_begin_join(const char *address,
                                        const DrumfireConfig *config,
                                        const char *name,
                                        uint32_t capacity,
                                        const uint8_t *profile,
                                        size_t profile_size,
                                        DrumfireRoom **room);

// Lends all that has happened since the last poll, until the next poll or the free. If nothing
// has, it first waits for up to `timeout_ms`; a game loop passes 0.
DrumfireStatus drumfire_room_poll(DrumfireRoom *room,
                                  uint32_t timeout_ms,
                                  const DrumfireRoomEvent **events,
                                  size_t *count);

// The rest of an event. `event` must point into the array that the last poll lent, not to a copy.
DrumfireStatus drumfire_room_detail(DrumfireRoom *room,
                                    const DrumfireRoomEvent *event,
                                    DrumfireRoomDetail *detail);

// Copies and queues a message for one member, or for DRUMFIRE_OTHERS, until the flush. On a
// sequenced or reliable-latest channel it supersedes only this player's messages with the same
// target and `key` (to 65535).
DrumfireStatus drumfire_room_send(DrumfireRoom *room,
                                  uint32_t to,
                                  uint32_t channel,
                                  uint32_t key,
                                  const uint8_t *data,
                                  size_t size);

// Sends what has been queued. Call it once a tick.
DrumfireStatus drumfire_room_flush(DrumfireRoom *room);

// Flushes and leaves, without waiting. DISCONNECTED follows.
DrumfireStatus drumfire_room_leave(DrumfireRoom *room);

// The room's name, size and host.
DrumfireStatus drumfire_room_info(DrumfireRoom *room, DrumfireRoomInfo *info);

// The state of the link to the relay, as drumfire_client_link gives it.
DrumfireStatus drumfire_room_link(DrumfireRoom *room, uint32_t tick_us, DrumfireLink *link);

// The microseconds since the relay was last heard, as drumfire_client_silence gives them.
DrumfireStatus drumfire_room_silence(DrumfireRoom *room, uint64_t *silence_us);

// The datagram size and the parity on the path to the relay.
DrumfireStatus drumfire_room_path(DrumfireRoom *room, DrumfirePath *path);

// Queues a write of up to 16 KiB, until the flush: of the property `name`, or if that is null, of
// the retained message `retained`. `scope` is a DrumfireScope. It is denied unless the entry has the
// version `expected`, where 0 means that there is no entry, or that is DRUMFIRE_ANY_VERSION.
// `command`, which may be null, gets the number that ANSWERED will carry.
DrumfireStatus drumfire_room_set(DrumfireRoom *room,
                                 uint32_t scope,
                                 const char *name,
                                 uint32_t retained,
                                 const uint8_t *data,
                                 size_t size,
                                 uint64_t expected,
                                 uint32_t *command);

// Like drumfire_room_set, but removes the entry.
DrumfireStatus drumfire_room_remove(DrumfireRoom *room,
                                    uint32_t scope,
                                    const char *name,
                                    uint32_t retained,
                                    uint64_t expected,
                                    uint32_t *command);

// For the host: sets a property of the room, of up to 64 bytes, and makes it one of the eight that
// the list shows. `command` is as for drumfire_room_set.
DrumfireStatus drumfire_room_set_listed_property(DrumfireRoom *room,
                                                 const char *name,
                                                 const uint8_t *data,
                                                 size_t size,
                                                 uint32_t *command);

// For the host: removes a listed property, and frees its place among the eight.
DrumfireStatus drumfire_room_remove_listed_property(DrumfireRoom *room,
                                                    const char *name,
                                                    uint32_t *command);

// Whether the room is on the public list, as of the last poll.
DrumfireStatus drumfire_room_is_listed(DrumfireRoom *room, bool *listed);

// An entry as of the last poll, named as for drumfire_room_set. `owner` is a member, 0 for the
// room, or DRUMFIRE_HOST.
DrumfireStatus drumfire_room_get(DrumfireRoom *room,
                                 uint32_t owner,
                                 const char *name,
                                 uint32_t retained,
                                 DrumfireEntry *entry);

// Queues a request for a page of the public rooms, which comes as LISTED: those with all of up to
// eight `properties`, and if `only_open`, unlocked and with a free place. `limit` is up to 50, or 0.
// `after` is 0, or the last page's `next`. `command` is as for drumfire_room_set.
DrumfireStatus drumfire_room_list(DrumfireRoom *room,
                                  const DrumfireProperty *properties,
                                  size_t property_count,
                                  bool only_open,
                                  uint32_t limit,
                                  uint64_t after,
                                  uint32_t *command);

// Queues a DrumfireRoomCommand, with its group, member, number or flag. `command` is as for
// drumfire_room_set.
DrumfireStatus drumfire_room_command(DrumfireRoom *room,
                                     uint32_t kind,
                                     uint32_t argument,
                                     uint32_t *command);

// Like drumfire_room_send, for whoever is host when the relay passes the message on.
DrumfireStatus drumfire_room_send_host(DrumfireRoom *room,
                                       uint32_t channel,
                                       uint32_t key,
                                       const uint8_t *data,
                                       size_t size);

// Like drumfire_room_send, for the other members who subscribe to a group, from 0 to 255.
DrumfireStatus drumfire_room_send_group(DrumfireRoom *room,
                                        uint32_t group,
                                        uint32_t channel,
                                        uint32_t key,
                                        const uint8_t *data,
                                        size_t size);

// Like drumfire_room_send, for up to 255 members. On a sequenced channel, all lists are one target.
DrumfireStatus drumfire_room_send_many(DrumfireRoom *room,
                                       const uint32_t *members,
                                       size_t member_count,
                                       uint32_t channel,
                                       uint32_t key,
                                       const uint8_t *data,
                                       size_t size);

// This player's secret, and the room's code and lock, as of the last poll.
DrumfireStatus drumfire_room_standing(DrumfireRoom *room, DrumfireRoomStanding *standing);

// Binds "IP:PORT" and starts the threads. "[::]:PORT" takes IPv4 and IPv6 players alike. `config`
// may be null for the defaults. On any failure, `*server` is null.
DrumfireStatus drumfire_server_bind(const char *address,
                                    const DrumfireConfig *config,
                                    DrumfireServer **server);

// Starts a server as `drumfire serve` does: on "serve.listen", with the keys from "serve.key_file"
// and "tickets.key_files", and with the `services`, which are DrumfireService values ORed together.
// Ask drumfire_server_is_over on each tick. `config` may be null for the defaults.
DrumfireStatus drumfire_server_host(DrumfireConfig *config,
                                    uint32_t services,
                                    DrumfireServer **server);

// Acts on signals and on the fleet, and says whether it is time to free a hosted server: a drain has
// begun, and its last player has left and no place is kept, or "serve.drain_deadline" has passed. The first call tells
// the fleet that players can join.
DrumfireStatus drumfire_server_is_over(DrumfireServer *server,
                                       bool *over);

// The port of /metrics, /healthz and /readyz, or 0 if they are not served.
DrumfireStatus drumfire_server_metrics_port(DrumfireServer *server, uint32_t *port);

// The microseconds since the server started, by which clients estimate its time and its tick.
DrumfireStatus drumfire_server_time(DrumfireServer *server, uint64_t *time_us);

// Frees a server, which may be null. This closes every player, blocks while their reliable data
// keeps arriving (see "connection.close_deadline"), and stops the threads.
void drumfire_server_free(DrumfireServer *server);

// The server's port and public key.
DrumfireStatus drumfire_server_info(DrumfireServer *server, DrumfireServerInfo *info);

// Lends all that has happened since the last poll, sorted, until the next poll or the free. If
// nothing has, it first waits for up to `timeout_ms`, or until another thread calls the server;
// a server with a tick passes 0.
DrumfireStatus drumfire_server_poll(DrumfireServer *server,
                                    uint32_t timeout_ms,
                                    const DrumfireEvent **events,
                                    size_t *count);

// Copies and queues a message for one player, until the flush. `key` and `receipt` are as in
// drumfire_client_send.
DrumfireStatus drumfire_server_send(DrumfireServer *server,
                                    uint64_t player,
                                    uint32_t channel,
                                    uint32_t key,
                                    uint64_t receipt,
                                    const uint8_t *data,
                                    size_t size);

// Queues one copy of a message for many players, and skips those who are gone. One who cannot take
// it does not fail the call: `refused` lends their ids until the next send to many, broadcast or
// free has returned. `refused` and `refused_count` may both be null.
DrumfireStatus drumfire_server_send_many(DrumfireServer *server,
                                         const uint64_t *players,
                                         size_t player_count,
                                         uint32_t channel,
                                         uint32_t key,
                                         uint64_t receipt,
                                         const uint8_t *data,
                                         size_t size,
                                         const uint64_t **refused,
                                         size_t *refused_count);

// drumfire_server_send_many, to all who were connected as of the last poll.
DrumfireStatus drumfire_server_broadcast(DrumfireServer *server,
                                         uint32_t channel,
                                         uint32_t key,
                                         uint64_t receipt,
                                         const uint8_t *data,
                                         size_t size,
                                         const uint64_t **refused,
                                         size_t *refused_count);

// Sends what has been queued, with every accept, reject and close. Call it once a tick.
DrumfireStatus drumfire_server_flush(DrumfireServer *server);

// Lets in a player who is JOINING. It does nothing for any other.
DrumfireStatus drumfire_server_accept(DrumfireServer *server, uint64_t player);

// Names a player's account for bans, listings and the log, for a game that checks accounts by itself.
// Call it before drumfire_server_accept. If the account is banned, they are turned down or closed.
DrumfireStatus drumfire_server_set_account(DrumfireServer *server,
                                           uint64_t player,
                                           uint64_t account);

// Turns down a player who is JOINING. They are told the code and the first 255 bytes of the text.
DrumfireStatus drumfire_server_reject(DrumfireServer *server,
                                      uint64_t player,
                                      uint32_t code,
                                      const char *text);

// Closes a player's connection, once the reliable data sent to them has arrived. They are told the
// code and the first 255 bytes of the text.
DrumfireStatus drumfire_server_close(DrumfireServer *server,
                                     uint64_t player,
                                     uint32_t code,
                                     const char *text);

// Refuses all further joins. Those who are playing go on, and get a DRAINING event.
DrumfireStatus drumfire_server_drain(DrumfireServer *server);

// The state of the link to a player. `tick_us` is the tick that `sendable` is for.
DrumfireStatus drumfire_server_link(DrumfireServer *server,
                                    uint64_t player,
                                    uint32_t tick_us,
                                    DrumfireLink *link);

// The microseconds since a player was last heard, as drumfire_client_silence gives them.
DrumfireStatus drumfire_server_silence(DrumfireServer *server,
                                       uint64_t player,
                                       uint64_t *silence_us);

// The datagram size and the parity on the path to a player.
DrumfireStatus drumfire_server_path(DrumfireServer *server,
                                    uint64_t player,
                                    DrumfirePath *path);

// One of the server's counters or gauges by its name, such as "players" or "resends".
DrumfireStatus drumfire_server_stat(DrumfireServer *server,
                                    const char *name,
                                    uint64_t *value);

// Which limit refused the last send that met one.
DrumfireStatus drumfire_server_limit_met(DrumfireServer *server, DrumfireLimit *limit);

// Stops taking a player's reliable messages, from the flush on. Their own sends are FULL once their
// queue has filled. Their unreliable messages still arrive.
DrumfireStatus drumfire_server_pause(DrumfireServer *server, uint64_t player);

// Undoes drumfire_server_pause, from the flush on.
DrumfireStatus drumfire_server_resume(DrumfireServer *server, uint64_t player);

// Like drumfire_server_close, but what is queued for the player is dropped. It also cuts short a
// close that has begun.
DrumfireStatus drumfire_server_abort(DrumfireServer *server,
                                     uint64_t player,
                                     uint32_t code,
                                     const char *text);

// Drains, and takes no more messages from any player. When it returns, the next poll has their last
// ones, and the game can still answer them.
DrumfireStatus drumfire_server_stop_receiving(DrumfireServer *server);

// Flushes, stops receiving and begins to close every player, without waiting. Polls then lend the
// last messages, receipts and disconnections, and after those return STOPPED.
DrumfireStatus drumfire_server_shutdown(DrumfireServer *server);

// Keeps the place of a player who is JOINING or CONNECTED in the last poll, under that player's id.
// Until it is released it counts toward "limits.max_players" even if they have gone, and a drain
// waits for it. It returns NOT_CONNECTED if they have no place.
DrumfireStatus drumfire_server_keep_place(DrumfireServer *server, uint64_t player);

// Lets a player who is JOINING into a kept place, even if the server is full or draining. The place
// stays kept. Close any earlier connection that has it.
DrumfireStatus drumfire_server_accept_into(DrumfireServer *server,
                                           uint64_t player,
                                           uint64_t place);

// Stops keeping a place. It does nothing for one that is not kept.
DrumfireStatus drumfire_server_release_place(DrumfireServer *server, uint64_t place);

// What the last failed call on this thread had to say; empty if none has failed. It lasts until
// the next failure on this thread.
const char *drumfire_last_error(void);

// The library's version, such as "0.1.0". It lasts for good.
const char *drumfire_version(void);

// Seals a ticket with a "drumfire-ticket-key-1-...", which must never be shipped to players. It is
// good for `lifetime_seconds` on servers whose "tickets.audience" is `audience`. `room` names the
// one room that the player may join, or is empty. Each name has at most 63 bytes, and `data` is up
// to 127 bytes for the game.
DrumfireStatus drumfire_ticket_mint(const char *key,
                                    uint64_t account,
                                    const char *audience,
                                    uint32_t lifetime_seconds,
                                    const char *room,
                                    const uint8_t *data,
                                    size_t size,
                                    DrumfirePass *pass);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* DRUMFIRE_H */
