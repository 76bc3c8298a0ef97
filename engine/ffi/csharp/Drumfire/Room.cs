using System;

namespace Drumfire
{
    /// <summary>A member of a room on a relay, with a connection and a network thread of its own.</summary>
    public sealed unsafe partial class Room : IDisposable
    {
        /// <summary>As the target of a send: every member but the sender.</summary>
        public const uint Others = Native.Others;

        /// <summary>As the owner of an entry: whoever is host, for Scope.Host.</summary>
        public const uint HostOwner = Native.Host;

        readonly Handle handle;
        string name = "";

        // What JoinAsync or EnterAsync has polled, until the first Poll.
        RoomFrame kept;

        Room(IntPtr room)
        {
            handle = new Handle(room, Native.drumfire_room_free);
            name = Name;
        }

        /// <summary>The room's name; empty until the player has been welcomed.</summary>
        public string Name
        {
            get
            {
                if (name.Length > 0) return name;
                NativeRoomInfo info = Info();
                return name = Native.Text(info.Name);
            }
        }

        /// <summary>This player's id in the room.</summary>
        public uint Me => Info().Me;

        /// <summary>The host, as of the last poll.</summary>
        public uint Host => Info().Host;

        /// <summary>How many are there, this player included, as of the last poll.</summary>
        public int Members => (int)Info().Members;

        /// <summary>The most members that it takes.</summary>
        public int Capacity => (int)Info().Capacity;

        /// <summary>
        /// Blocks until the player is in the room, which is created if need be, or throws. A game
        /// calls JoinAsync or BeginJoin. An empty name stands for the room that the ticket names.
        /// </summary>
        public static Room Join(
            string address, string name, byte[] profile = null, Config config = null, ushort capacity = 0)
        {
            NativeReason whyNot;
            Status status = Native.drumfire_room_join(
                Native.Utf8(address), Config.HandleOf(config), Native.Utf8(name), capacity, profile,
                Native.Size(profile), out IntPtr room, &whyNot);
            Native.CheckConnect(status, &whyNot);
            return new Room(room);
        }

        /// <summary>Returns at once. The first event is Welcomed, or Disconnected. Leave or Dispose cancels.</summary>
        public static Room BeginJoin(
            string address, string name, byte[] profile = null, Config config = null, ushort capacity = 0)
        {
            Native.Check(Native.drumfire_room_begin_join(
                Native.Utf8(address), Config.HandleOf(config), Native.Utf8(name), capacity, profile,
                Native.Size(profile), out IntPtr room));
            return new Room(room);
        }

        /// <summary>All that has happened since the last poll. It waits only if given a timeout.</summary>
        public RoomFrame Poll(TimeSpan timeout = default(TimeSpan))
        {
            if (kept.Count > 0 && !handle.IsClosed)
            {
                RoomFrame first = kept;
                kept = default(RoomFrame);
                return first;
            }
            var loan = new Loan(handle);
            Native.Check(Native.drumfire_room_poll(
                handle, Native.Milliseconds(timeout), out IntPtr events, out UIntPtr count));
            return new RoomFrame(handle, loan, events, count);
        }

        /// <summary>Copies and queues a message for one member, or for Others.</summary>
        public SendResult Send(uint to, Channel channel, byte[] data, int offset, int count, ushort key = 0)
        {
            Native.CheckRange(data, offset, count);
            fixed (byte* start = data) return Send(to, channel, (IntPtr)(start + offset), count, key);
        }

        /// <summary>The same, from native or pinned memory.</summary>
        public SendResult Send(uint to, Channel channel, IntPtr data, int count, ushort key = 0) =>
            Native.CheckSend(Native.drumfire_room_send(
                handle, to, channel, key, (byte*)data, Native.Size(count)));

        /// <summary>Sends what has been queued. Call it once a tick.</summary>
        public void Flush() => Native.Check(Native.drumfire_room_flush(handle));

        /// <summary>Flushes and leaves, without waiting. Disconnected follows.</summary>
        public void Leave() => Native.Check(Native.drumfire_room_leave(handle));

        /// <summary>The state of the link to the relay, or null if not connected.</summary>
        public Link? GetLink(TimeSpan tick = default(TimeSpan))
        {
            NativeLink link;
            Status status = Native.drumfire_room_link(handle, Native.Microseconds(tick), &link);
            if (!Native.CheckConnected(status)) return null;
            status = Native.drumfire_room_silence(handle, out ulong silenceUs);
            if (!Native.CheckConnected(status)) return null;
            NativePath path;
            status = Native.drumfire_room_path(handle, &path);
            return Native.CheckConnected(status) ? new Link(link, silenceUs, path) : (Link?)null;
        }

        /// <summary>Leaves if need be, and blocks until reliable data has arrived or has made no progress for "connection.close_deadline".</summary>
        public void Dispose() => handle.Dispose();

        NativeRoomInfo Info()
        {
            NativeRoomInfo info;
            Native.Check(Native.drumfire_room_info(handle, &info));
            return info;
        }
    }
}
