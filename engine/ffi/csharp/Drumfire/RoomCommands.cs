// Finding a room, its state, the host's powers, and the further ways of sending.

using System;
using System.Collections.Generic;

namespace Drumfire
{
    // Each command is queued until the Flush. It returns the number that its Answered will carry, or
    // null if the channel is full or the connection has ended.
    public sealed unsafe partial class Room
    {
        /// <summary>This player's right to return. Save it where a restarted game finds it.</summary>
        public string Secret
        {
            get
            {
                NativeRoomStanding standing = Standing();
                return Native.Text(standing.Secret);
            }
        }

        /// <summary>A private room's join code, or else empty.</summary>
        public string Code
        {
            get
            {
                NativeRoomStanding standing = Standing();
                return Native.Text(standing.Code);
            }
        }

        /// <summary>Whether the host has closed the room to newcomers, as of the last poll.</summary>
        public bool Locked => Standing().Locked != 0;

        /// <summary>Whether the room is on the public list, as of the last poll.</summary>
        public bool Listed
        {
            get
            {
                Native.Check(Native.drumfire_room_is_listed(handle, out byte listed));
                return listed != 0;
            }
        }

        /// <summary>Like Join, for any request.</summary>
        public static Room Enter(string address, RoomRequest request, Config config = null)
        {
            using (var pins = new Pins())
            {
                NativeRoomRequest native = Pin(request, pins);
                NativeReason whyNot;
                Status status = Native.drumfire_room_enter(
                    Native.Utf8(address), Config.HandleOf(config), &native, out IntPtr room, &whyNot);
                Native.CheckConnect(status, &whyNot);
                return new Room(room);
            }
        }

        /// <summary>Like Enter, but returns at once. The first event is Welcomed or Disconnected.</summary>
        public static Room BeginEnter(string address, RoomRequest request, Config config = null)
        {
            using (var pins = new Pins())
            {
                NativeRoomRequest native = Pin(request, pins);
                Native.Check(Native.drumfire_room_begin_enter(
                    Native.Utf8(address), Config.HandleOf(config), &native, out IntPtr room));
                return new Room(room);
            }
        }

        /// <summary>
        /// Writes up to 16 KiB: only if the entry has the expected version, when one is given, where 0
        /// means that there is no entry. Like each command, it returns the number that Answered will
        /// carry, or null if the channel is full or the connection has ended.
        /// </summary>
        public uint? Set(Scope scope, StateKey key, byte[] value, ulong? expected = null) => Numbered(
            Native.drumfire_room_set(
                handle, scope, key.NativeName, key.Retained, value, Native.Size(value), expected ?? Native.AnyVersion,
                out uint command),
            command);

        /// <summary>Removes a property or a retained message.</summary>
        public uint? Remove(Scope scope, StateKey key, ulong? expected = null) => Numbered(
            Native.drumfire_room_remove(
                handle, scope, key.NativeName, key.Retained, expected ?? Native.AnyVersion, out uint command),
            command);

        /// <summary>For the host: sets a property of the room, and makes it one of the eight that the list shows.</summary>
        public uint? SetListedProperty(string name, byte[] value) => Numbered(
            Native.drumfire_room_set_listed_property(
                handle, Native.Utf8(name), value, Native.Size(value), out uint command),
            command);

        /// <summary>For the host: removes a listed property, and frees its slot among the eight.</summary>
        public uint? RemoveListedProperty(string name) =>
            Numbered(Native.drumfire_room_remove_listed_property(handle, Native.Utf8(name), out uint command), command);

        /// <summary>A copy of an entry as of the last poll, or null. The owner is a member, 0 for the room, or HostOwner.</summary>
        public RoomEntry Get(uint owner, StateKey key)
        {
            NativeEntry entry;
            Native.Check(Native.drumfire_room_get(handle, owner, key.NativeName, key.Retained, &entry));
            byte[] value = Native.Copy(entry.Data, entry.Size);
            GC.KeepAlive(handle);
            if (entry.Version == 0) return null;
            return new RoomEntry { Owner = owner, Key = key, Value = value, By = entry.By, Version = entry.Version };
        }

        /// <summary>Asks for a page of the public rooms that have all the properties. It comes as Listed.</summary>
        public uint? List(
            IDictionary<string, byte[]> properties = null, bool onlyOpen = false, byte limit = 0, ulong after = 0)
        {
            using (var pins = new Pins())
            {
                NativeProperty* pinned = pins.PinProperties(properties, out UIntPtr count);
                Status status = Native.drumfire_room_list(
                    handle, pinned, count, (byte)(onlyOpen ? 1 : 0), limit, after, out uint command);
                return Numbered(status, command);
            }
        }

        /// <summary>Subscribes to a group, or uses one of the host's powers. Lock and SetListed take 1 or 0.</summary>
        public uint? Command(RoomCommand kind, uint argument) =>
            Numbered(Native.drumfire_room_command(handle, kind, argument, out uint command), command);

        /// <summary>Like Send, for whoever is host when the relay passes the message on.</summary>
        public SendResult SendToHost(Channel channel, byte[] data, int offset, int count, ushort key = 0)
        {
            Native.CheckRange(data, offset, count);
            fixed (byte* start = data)
                return Native.CheckSend(Native.drumfire_room_send_host(
                    handle, channel, key, start + offset, Native.Size(count)));
        }

        /// <summary>Like Send, for the other members who subscribe to a group.</summary>
        public SendResult SendToGroup(byte group, Channel channel, byte[] data, int offset, int count, ushort key = 0)
        {
            Native.CheckRange(data, offset, count);
            fixed (byte* start = data)
                return Native.CheckSend(Native.drumfire_room_send_group(
                    handle, group, channel, key, start + offset, Native.Size(count)));
        }

        /// <summary>Like Send, for the first memberCount members, at most 255.</summary>
        public SendResult SendMany(
            uint[] members, int memberCount, Channel channel, byte[] data, int offset, int count, ushort key = 0)
        {
            Native.CheckRange(members, 0, memberCount);
            Native.CheckRange(data, offset, count);
            fixed (uint* ids = members)
            fixed (byte* start = data)
                return Native.CheckSend(Native.drumfire_room_send_many(
                    handle, ids, Native.Size(memberCount), channel, key, start + offset, Native.Size(count)));
        }

        static NativeRoomRequest Pin(RoomRequest request, Pins pins)
        {
            var native = new NativeRoomRequest
            {
                Mode = request.Mode,
                Capacity = request.Capacity,
                HoldMs = Native.Milliseconds(request.Hold),
                LingerMs = Native.Milliseconds(request.Linger),
                Name = pins.Pin(Native.Utf8(request.Name)),
                Profile = pins.Pin(request.Profile),
                ProfileSize = Native.Size(request.Profile),
                Listed = (byte)(request.Listed ? 1 : 0),
            };
            native.Properties = pins.PinProperties(request.Properties, out native.PropertyCount);
            return native;
        }

        static uint? Numbered(Status status, uint command) => Native.CheckConnected(status) ? command : (uint?)null;

        NativeRoomStanding Standing()
        {
            NativeRoomStanding standing;
            Native.Check(Native.drumfire_room_standing(handle, &standing));
            return standing;
        }
    }
}
