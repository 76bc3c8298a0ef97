// The enumerations of drumfire.h, which says what each value means.

#pragma warning disable 1591

namespace Drumfire
{
    /// <summary>How a call ended.</summary>
    public enum Status
    {
        Ok = 0,
        InvalidArgument = 1,
        BadSetting = 2,
        Unresolved = 3,
        CannotBind = 4,
        CannotConnect = 5,
        Full = 6,
        NotConnected = 7,
        TooLarge = 8,
        System = 9,
        Internal = 10,
        Stopped = 11,
    }

    /// <summary>What made a send return Full.</summary>
    public enum Limit : uint
    {
        None = 0,
        ChannelBudget = 1,
        ServerMemory = 2,
    }

    /// <summary>What Server.Host and Relay.Host can run beside a server.</summary>
    [System.Flags]
    public enum Service : uint
    {
        Metrics = 1,
        Signals = 2,
        Fleet = 4,
        Admin = 8,
        All = 15,
    }

    /// <summary>The ids of channels: five ready-made ones, and the game's own from Custom to Custom + 63.</summary>
    public enum Channel : uint
    {
        Unreliable = 0,
        Sequenced = 1,
        Reliable = 2,
        Ordered = 3,
        Latest = 4,
        Custom = 5,
    }

    /// <summary>What a channel guarantees about its messages.</summary>
    public enum Delivery : uint
    {
        Unreliable = 0,
        Sequenced = 1,
        Reliable = 2,
        ReliableOrdered = 3,
        ReliableLatest = 4,
    }

    /// <summary>The kinds of event.</summary>
    public enum EventKind : uint
    {
        Joining = 1,
        Connected = 2,
        Message = 3,
        Receipt = 4,
        Writable = 5,
        Disconnected = 6,
        Announcement = 7,
        Draining = 8,
        JoinFailed = 9,
        Idle = 10,
        Active = 11,
    }

    /// <summary>The kinds of reason.</summary>
    public enum Cause : uint
    {
        Other = 0,
        Closed = 1,
        ClosedByPeer = 2,
        Rejected = 3,
        Refused = 4,
        Shutdown = 5,
        TimedOut = 6,
        Stalled = 7,
        ProtocolViolation = 8,
        MemoryLimit = 9,
        Unreachable = 10,
        DatagramTooLarge = 11,
        WrongServerKey = 12,
        Reset = 13,
        Unresolved = 14,
    }

    /// <summary>Why a server refused a handshake.</summary>
    public enum Refusal : uint
    {
        Other = 0,
        Full = 1,
        Draining = 2,
        Busy = 3,
        WireVersion = 4,
        Game = 5,
        GameVersion = 6,
        Channels = 7,
        TicketRequired = 8,
        TicketInvalid = 9,
        TicketExpired = 10,
        TicketUsed = 11,
        TicketAudience = 12,
    }

    /// <summary>Why a relay did not let a player into a room, or put them out.</summary>
    public enum Dismissal : uint
    {
        BadRequest = 1,
        WrongRoom = 2,
        RoomFull = 3,
        TooManyRooms = 4,
        TooSlow = 5,
        BadMessage = 6,
        TooLarge = 7,
        Overloaded = 8,
        NoSuchRoom = 9,
        RoomExists = 10,
        RoomLocked = 11,
        Kicked = 12,
        Banned = 13,
        PlaceGone = 14,
        Replaced = 15,
        TooManyGuesses = 16,
        Refused = 17,
        NotInvited = 18,
    }

    /// <summary>The kinds of room event.</summary>
    public enum RoomEventKind : uint
    {
        Welcomed = 1,
        Joined = 2,
        Left = 3,
        HostChanged = 4,
        Message = 5,
        Writable = 6,
        Disconnected = 7,
        Away = 8,
        Back = 9,
        Locked = 10,
        Unlocked = 11,
        Changed = 12,
        Answered = 13,
        Listed = 14,
        Announcement = 15,
        Draining = 16,
        Reconfigured = 17,
    }

    /// <summary>Which room a request leads to.</summary>
    public enum RoomMode : uint
    {
        JoinOrCreate = 0,
        Create = 1,
        Existing = 2,
        Quick = 3,
        Private = 4,
        ByCode = 5,
        Lobby = 6,
        Returning = 7,
    }

    /// <summary>Whose state a member writes: the room's, their own, which leaves with them, or the host's.</summary>
    public enum Scope : uint
    {
        Room = 0,
        Me = 1,
        Host = 2,
    }

    /// <summary>What Room.Command does. All but the first two are for the host.</summary>
    public enum RoomCommand : uint
    {
        Subscribe = 0,
        Unsubscribe = 1,
        Kick = 2,
        Ban = 3,
        Lock = 4,
        HandOver = 5,
        SetCapacity = 6,
        SetListed = 7,
    }

    /// <summary>Why the relay did not carry out a command.</summary>
    public enum Denial : uint
    {
        None = 0,
        Unsupported = 1,
        NotHost = 2,
        NoSuchMember = 3,
        Conflict = 4,
        OverLimit = 5,
        Forbidden = 6,
    }

    /// <summary>The limit behind Denial.OverLimit.</summary>
    public enum RoomLimit : uint
    {
        None = 0,
        MemberState = 1,
        RoomState = 2,
        ServerState = 3,
        ListedValue = 4,
        ListedProperties = 5,
        Bans = 6,
        Capacity = 7,
    }

    /// <summary>What a relay's hook is asked about.</summary>
    public enum VettingKind : uint
    {
        Join = 1,
        Message = 2,
        Property = 3,
        Retained = 4,
    }

    /// <summary>How a member came to be gone.</summary>
    public enum Departure : uint
    {
        Quit = 0,
        Lost = 1,
        TooSlow = 2,
        Removed = 3,
        Kicked = 4,
        Banned = 5,
    }

    /// <summary>What became of a send. Any other failure throws.</summary>
    public enum SendResult { Queued, Full, NotConnected }
}
