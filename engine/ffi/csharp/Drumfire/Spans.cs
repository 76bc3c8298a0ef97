// The forms that take and give spans, where the runtime has them. None makes garbage. Name the key
// and the receipt in a call: after an array, two numbers are an offset and a count.

#if NETSTANDARD2_1_OR_GREATER || NETCOREAPP || UNITY_2021_2_OR_NEWER

using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;

namespace Drumfire
{
    public unsafe partial struct Payload
    {
        /// <summary>The bytes without a copy. Nothing checks the span: drop it before the next Poll or Dispose.</summary>
        public ReadOnlySpan<byte> AsSpan() => new ReadOnlySpan<byte>((void*)Pointer, Length);

        /// <summary>Copies them to the start of a span of yours.</summary>
        public void CopyTo(Span<byte> buffer)
        {
            if (Length > 0) AsSpan().CopyTo(buffer);
            loan.End();
        }
    }

    public sealed unsafe partial class Client
    {
        /// <summary>Copies and queues a message. A receipt other than 0 asks for a Receipt event.</summary>
        public SendResult Send(Channel channel, ReadOnlySpan<byte> data, uint key = 0, ulong receipt = 0)
        {
            fixed (byte* start = &MemoryMarshal.GetReference(data))
                return Send(channel, (IntPtr)start, data.Length, key, receipt);
        }
    }

    public sealed unsafe partial class Server
    {
        /// <summary>Copies and queues a message. A receipt other than 0 asks for a Receipt event.</summary>
        public SendResult Send(ulong player, Channel channel, ReadOnlySpan<byte> data, uint key = 0, ulong receipt = 0)
        {
            fixed (byte* start = &MemoryMarshal.GetReference(data))
                return Send(player, channel, (IntPtr)start, data.Length, key, receipt);
        }

        /// <summary>Queues a message for the players; adds those who are full to refused.</summary>
        public void SendMany(
            ReadOnlySpan<ulong> players, Channel channel, ReadOnlySpan<byte> data, uint key = 0, ulong receipt = 0,
            List<ulong> refused = null)
        {
            fixed (ulong* targets = &MemoryMarshal.GetReference(players))
            fixed (byte* start = &MemoryMarshal.GetReference(data))
                SendManyPinned(targets, players.Length, channel, start, data.Length, key, receipt, refused);
        }

        /// <summary>SendMany, to all who were connected as of the last poll.</summary>
        public void Broadcast(
            Channel channel, ReadOnlySpan<byte> data, uint key = 0, ulong receipt = 0, List<ulong> refused = null)
        {
            fixed (byte* start = &MemoryMarshal.GetReference(data))
                BroadcastPinned(channel, start, data.Length, key, receipt, refused);
        }
    }

    public sealed unsafe partial class Room
    {
        /// <summary>Copies and queues a message for one member, or for Others.</summary>
        public SendResult Send(uint to, Channel channel, ReadOnlySpan<byte> data, ushort key = 0)
        {
            fixed (byte* start = &MemoryMarshal.GetReference(data))
                return Send(to, channel, (IntPtr)start, data.Length, key);
        }

        /// <summary>Like Send, for whoever is host when the relay passes the message on.</summary>
        public SendResult SendToHost(Channel channel, ReadOnlySpan<byte> data, ushort key = 0)
        {
            fixed (byte* start = &MemoryMarshal.GetReference(data))
                return Native.CheckSend(Native.drumfire_room_send_host(
                    handle, channel, key, start, Native.Size(data.Length)));
        }

        /// <summary>Like Send, for the other members who subscribe to a group.</summary>
        public SendResult SendToGroup(byte group, Channel channel, ReadOnlySpan<byte> data, ushort key = 0)
        {
            fixed (byte* start = &MemoryMarshal.GetReference(data))
                return Native.CheckSend(Native.drumfire_room_send_group(
                    handle, group, channel, key, start, Native.Size(data.Length)));
        }

        /// <summary>Like Send, for at most 255 members.</summary>
        public SendResult SendMany(ReadOnlySpan<uint> members, Channel channel, ReadOnlySpan<byte> data, ushort key = 0)
        {
            fixed (uint* ids = &MemoryMarshal.GetReference(members))
            fixed (byte* start = &MemoryMarshal.GetReference(data))
                return Native.CheckSend(Native.drumfire_room_send_many(
                    handle, ids, Native.Size(members.Length), channel, key, start, Native.Size(data.Length)));
        }
    }
}

#endif
