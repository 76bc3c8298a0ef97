// The functions and structures of drumfire.h. Only numbers, pointers and handles cross, and the one
// callback is static, so IL2CPP has nothing to generate at run time.

using System;
using System.Runtime.InteropServices;
using System.Text;

namespace Drumfire
{
    internal static unsafe partial class Native
    {
#if UNITY_IOS && !UNITY_EDITOR
        const string Library = "__Internal";
#else
        const string Library = "drumfire_ffi";
#endif
        const CallingConvention C = CallingConvention.Cdecl;

        [DllImport(Library, CallingConvention = C)]
        public static extern byte* drumfire_last_error();
        [DllImport(Library, CallingConvention = C)]
        public static extern byte* drumfire_version();

        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_config_new(out IntPtr config);
        [DllImport(Library, CallingConvention = C)]
        public static extern void drumfire_config_free(IntPtr config);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_config_set(Handle config, byte[] key, byte[] value);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_config_set_channel(
            Handle config, Channel channel, Delivery delivery, int priority, uint weight, uint budget,
            uint expiryMs);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_config_set_join_data(Handle config, byte[] data, UIntPtr size);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_config_set_pass(Handle config, byte[] pass);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_config_set_pinned_key(Handle config, byte[] key);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_config_set_server_key(Handle config, byte[] key);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_config_add_ticket_key(Handle config, byte[] key);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_config_enable_vetting(Handle config);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_client_connect(
            byte[] address, Handle config, out IntPtr client, NativeReason* whyNot);
        [DllImport(Library, CallingConvention = C)]
        public static extern void drumfire_client_free(IntPtr client);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_client_poll(
            Handle client, uint timeoutMs, out IntPtr events, out UIntPtr count);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_client_send(
            Handle client, Channel channel, uint key, ulong receipt, byte* data, UIntPtr size);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_client_flush(Handle client);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_client_close(Handle client, uint code, byte[] text);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_client_link(Handle client, uint tickUs, NativeLink* link);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_client_silence(Handle client, out ulong silenceUs);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_client_path(Handle client, NativePath* path);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_join(
            byte[] address, Handle config, byte[] name, uint capacity, byte[] profile, UIntPtr profileSize,
            out IntPtr room, NativeReason* whyNot);
        [DllImport(Library, CallingConvention = C)]
        public static extern void drumfire_room_free(IntPtr room);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_poll(
            Handle room, uint timeoutMs, out IntPtr events, out UIntPtr count);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_send(
            Handle room, uint to, Channel channel, uint key, byte* data, UIntPtr size);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_flush(Handle room);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_leave(Handle room);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_info(Handle room, NativeRoomInfo* info);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_link(Handle room, uint tickUs, NativeLink* link);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_silence(Handle room, out ulong silenceUs);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_path(Handle room, NativePath* path);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_bind(byte[] address, Handle config, out IntPtr server);
        [DllImport(Library, CallingConvention = C)]
        public static extern void drumfire_server_free(IntPtr server);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_info(Handle server, NativeServerInfo* info);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_poll(
            Handle server, uint timeoutMs, out IntPtr events, out UIntPtr count);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_send(
            Handle server, ulong player, Channel channel, uint key, ulong receipt, byte* data, UIntPtr size);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_send_many(
            Handle server, ulong* players, UIntPtr playerCount, Channel channel, uint key, ulong receipt,
            byte* data, UIntPtr size, ulong** refused, UIntPtr* refusedCount);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_broadcast(
            Handle server, Channel channel, uint key, ulong receipt, byte* data, UIntPtr size,
            ulong** refused, UIntPtr* refusedCount);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_flush(Handle server);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_accept(Handle server, ulong player);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_set_account(Handle server, ulong player, ulong account);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_reject(
            Handle server, ulong player, uint code, byte[] text);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_close(
            Handle server, ulong player, uint code, byte[] text);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_drain(Handle server);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_link(
            Handle server, ulong player, uint tickUs, NativeLink* link);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_silence(Handle server, ulong player, out ulong silenceUs);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_path(Handle server, ulong player, NativePath* path);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_stat(Handle server, byte[] name, out ulong value);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_ticket_mint(
            byte[] key, ulong account, byte[] audience, uint lifetimeSeconds, byte[] room, byte[] data,
            UIntPtr size, NativePass* pass);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_ping(IntPtr[] addresses, UIntPtr count, NativePing* ranking);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_config_load(Handle config, IntPtr[] arguments, UIntPtr count);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_client_begin_connect(byte[] address, Handle config, out IntPtr client);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_client_abort(Handle client, uint code, byte[] text);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_client_ticks(
            Handle client, uint rate, out double serverTick, out ulong arrivalTick);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_host(Handle config, Service services, out IntPtr server);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_is_over(Handle server, out byte over);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_metrics_port(Handle server, out uint port);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_time(Handle server, out ulong timeUs);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_limit_met(Handle server, out Limit limit);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_keep_place(Handle server, ulong player);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_accept_into(Handle server, ulong player, ulong place);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_release_place(Handle server, ulong place);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_pause(Handle server, ulong player);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_resume(Handle server, ulong player);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_abort(Handle server, ulong player, uint code, byte[] text);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_stop_receiving(Handle server);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_server_shutdown(Handle server);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_log_start(Handle config, byte toStderr);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_log_read(NativeLogLine* line);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status drumfire_room_begin_join(
            byte[] address, Handle config, byte[] name, uint capacity, byte[] profile, UIntPtr profileSize,
            out IntPtr room);

        public static void Check(Status status)
        {
            if (status != Status.Ok) throw new DrumfireException(status, LastError(), null);
        }

        public static void CheckConnect(Status status, NativeReason* whyNot)
        {
            if (status == Status.CannotConnect)
                throw new DrumfireException(status, LastError(), new Reason(whyNot));
            Check(status);
        }

        // A full channel and a player who has gone are part of a game, and an exception is garbage.
        public static SendResult CheckSend(Status status)
        {
            if (status == Status.Full) return SendResult.Full;
            if (status == Status.NotConnected) return SendResult.NotConnected;
            Check(status);
            return SendResult.Queued;
        }

        public static bool CheckConnected(Status status) => CheckSend(status) == SendResult.Queued;

        public static UIntPtr Size(int count) =>
            count >= 0 ? (UIntPtr)count : throw new ArgumentOutOfRangeException(nameof(count));

        public static UIntPtr Size(byte[] data) => Size(data == null ? 0 : data.Length);

        public static void CheckRange<T>(T[] array, int offset, int count)
        {
            if (array == null) throw new ArgumentNullException(nameof(array));
            if (offset < 0 || count < 0 || count > array.Length - offset)
                throw new ArgumentOutOfRangeException(nameof(count));
        }

        public static uint Milliseconds(TimeSpan time) => checked((uint)time.TotalMilliseconds);

        public static uint Microseconds(TimeSpan time) => checked((uint)(time.Ticks / 10));

        public static TimeSpan Time(ulong microseconds) => TimeSpan.FromTicks((long)microseconds * 10);

        public static byte[] Utf8(string text)
        {
            if (text == null) throw new ArgumentNullException(nameof(text));
            if (text.IndexOf('\0') >= 0) throw new ArgumentException("holds U+0000", nameof(text));
            return Encoding.UTF8.GetBytes(text + "\0");
        }

        // Pins each text for the length of the call.
        public static void WithTexts(string[] texts, Action<IntPtr[]> call)
        {
            GCHandle[] pins = Array.ConvertAll(
                Array.ConvertAll(texts, Utf8), text => GCHandle.Alloc(text, GCHandleType.Pinned));
            try
            {
                call(Array.ConvertAll(pins, pin => pin.AddrOfPinnedObject()));
            }
            finally
            {
                Array.ForEach(pins, pin => pin.Free());
            }
        }

        public static string Text(byte* text)
        {
            int length = 0;
            while (text[length] != 0) length++;
            return Encoding.UTF8.GetString(text, length);
        }

        static string LastError() => Text(drumfire_last_error());
    }

// The library fills these in.
#pragma warning disable 649

    internal unsafe struct NativeEvent
    {
        public EventKind Kind;
        public Channel Channel;
        public ulong Player, Receipt, AgeUs;
        public IntPtr Data;
        public UIntPtr Size;
        public NativeJoin* Join;
        public NativeReason* Reason;
        public byte Delivered, DataLeft;
    }

    internal unsafe struct NativeRoomEvent
    {
        public RoomEventKind Kind;
        public uint Member;
        public Channel Channel;
        public uint Key;
        public ulong Account, AgeUs;
        public IntPtr Data;
        public UIntPtr Size;
        public NativeReason* Reason;
        public Departure Departure;
        public byte HasAccount, Direct;
    }

    internal unsafe struct NativeJoin
    {
        public ulong Account;
        public IntPtr TicketData;
        public UIntPtr TicketDataSize;
        public fixed byte Address[72];
        public fixed byte Room[64];
        public byte HasTicket;
    }

    internal unsafe struct NativeReason
    {
        public Cause Cause;
        public uint Code;
        public fixed byte Text[256];
        public fixed byte Sentence[512];
    }

    internal struct NativeLink
    {
        public ulong RttUs, JitterUs, ServerTimeUs, Rate, Sendable;
        public float Loss;
    }

    internal struct NativePath
    {
        public uint DatagramSize;
        public float Parity, Repaired;
    }

    internal unsafe struct NativeRoomInfo
    {
        public uint Me, Host, Members, Capacity;
        public fixed byte Name[64];
    }

    internal unsafe struct NativeServerInfo
    {
        public uint Port;
        public fixed byte PublicKey[96];
    }

    internal unsafe struct NativePing
    {
        public ulong LatencyUs, JitterUs;
        public uint Index;
        public float Loss;
        public fixed byte Failure[128];
        public byte Reachable;
    }

    internal unsafe struct NativeLogLine
    {
        public fixed byte Text[1024];
    }

    internal unsafe struct NativePass
    {
        public fixed byte Text[768];
    }

#pragma warning restore 649
}
