// The C interface's calls and structures for finding a room, its state, and the relay.

using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;

namespace Drumfire
{
    internal static unsafe partial class Native
    {
        [UnmanagedFunctionPointer(C)]
        public delegate byte Hook(IntPtr context, NativeVetting* vetting);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_enter(
            byte[] address, Handle config, NativeRoomRequest* request, out IntPtr room, NativeReason* whyNot);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_begin_enter(
            byte[] address, Handle config, NativeRoomRequest* request, out IntPtr room);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_detail(
            Handle room, NativeRoomEvent* of, NativeRoomDetail* detail);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_set(
            Handle room, Scope scope, byte[] name, uint retained, byte[] data, UIntPtr size, ulong expected,
            out uint command);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_remove(
            Handle room, Scope scope, byte[] name, uint retained, ulong expected, out uint command);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_get(
            Handle room, uint owner, byte[] name, uint retained, NativeEntry* entry);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_list(
            Handle room, NativeProperty* properties, UIntPtr propertyCount, byte onlyOpen, uint limit,
            ulong after, out uint command);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_command(
            Handle room, RoomCommand kind, uint argument, out uint command);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_send_host(
            Handle room, Channel channel, uint key, byte* data, UIntPtr size);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_send_group(
            Handle room, uint group, Channel channel, uint key, byte* data, UIntPtr size);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_send_many(
            Handle room, uint* members, UIntPtr memberCount, Channel channel, uint key, byte* data, UIntPtr size);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_standing(Handle room, NativeRoomStanding* standing);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_set_listed_property(
            Handle room, byte[] name, byte[] data, UIntPtr size, out uint command);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_remove_listed_property(Handle room, byte[] name, out uint command);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_is_listed(Handle room, out byte listed);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_relay_bind(
            byte[] address, Handle config, Hook hook, IntPtr context, out IntPtr relay);
        [DllImport(Library, CallingConvention = C)]
        public static extern void drumfire_relay_free(IntPtr relay);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_relay_host(
            Handle config, Service services, Hook hook, IntPtr context, out IntPtr relay);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_relay_is_over(Handle relay, out byte over);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_relay_metrics_port(Handle relay, out uint port);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_relay_step(Handle relay, uint timeoutMs);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_relay_info(Handle relay, NativeServerInfo* info);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_relay_announce(Handle relay, byte[] text);

        public static byte[] Copy(IntPtr data, UIntPtr size)
        {
            var copy = new byte[(int)size];
            if (copy.Length > 0) Marshal.Copy(data, copy, 0, copy.Length);
            return copy;
        }
    }

    // Holds arrays still while a structure points to them.
    internal sealed unsafe class Pins : IDisposable
    {
        readonly List<GCHandle> handles = new List<GCHandle>();

        public IntPtr Pin(Array array)
        {
            if (array == null) return IntPtr.Zero;
            handles.Add(GCHandle.Alloc(array, GCHandleType.Pinned));
            return handles[handles.Count - 1].AddrOfPinnedObject();
        }

        public NativeProperty* PinProperties(IDictionary<string, byte[]> properties, out UIntPtr count)
        {
            var all = new List<NativeProperty>();
            foreach (KeyValuePair<string, byte[]> it in properties ?? new Dictionary<string, byte[]>())
                all.Add(new NativeProperty
                {
                    Name = Pin(Native.Utf8(it.Key)), Value = Pin(it.Value), Size = Native.Size(it.Value),
                });
            count = Native.Size(all.Count);
            return (NativeProperty*)Pin(all.ToArray());
        }

        public void Dispose() => handles.ForEach(handle => handle.Free());
    }

#pragma warning disable 649 // The library fills these in.
    internal struct NativeProperty
    {
        public IntPtr Name, Value;
        public UIntPtr Size;
    }

    internal unsafe struct NativeRoomRequest
    {
        public RoomMode Mode;
        public uint Capacity, HoldMs, LingerMs;
        public IntPtr Name, Profile;
        public UIntPtr ProfileSize;
        public NativeProperty* Properties;
        public UIntPtr PropertyCount;
        public byte Listed;
    }

    internal unsafe struct NativeRoomDetail
    {
        public ulong Version, Next;
        public NativeListing* Rooms;
        public UIntPtr RoomCount;
        public uint Command;
        public Denial Denial;
        public uint Owner, Group;
        public fixed byte Name[64];
        public byte IsProperty, Removed, HasGroup, DataLeft;
    }

    internal unsafe struct NativeListing
    {
        public NativeProperty* Properties;
        public UIntPtr PropertyCount;
        public uint Capacity, FreePlaces;
        public fixed byte Name[64];
        public byte Locked;
    }

    internal struct NativeEntry
    {
        public ulong Version;
        public IntPtr Data;
        public UIntPtr Size;
        public uint By;
    }

    internal unsafe struct NativeRoomStanding
    {
        public fixed byte Secret[40];
        public fixed byte Code[16];
        public byte Locked;
    }

    internal unsafe struct NativeVetting
    {
        public VettingKind Kind;
        public uint Member;
        public Channel Channel;
        public uint Key;
        public ulong Account;
        public IntPtr Data;
        public UIntPtr Size;
        public fixed byte Room[64];
        public fixed byte Name[64];
        public byte HasAccount, ForRoom;
    }
#pragma warning restore 649
}
