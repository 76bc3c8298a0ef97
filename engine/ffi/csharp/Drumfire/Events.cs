// What a client's or a server's poll returns. Frames and events are values, and make no garbage.

using System;

namespace Drumfire
{
    /// <summary>The events of one poll, for foreach. They last until the next Poll or Dispose.</summary>
    public unsafe struct Frame
    {
        readonly Loan loan;
        readonly NativeEvent* events;
        int next;

        internal Frame(Loan loan, IntPtr events, UIntPtr count)
        {
            this.loan = loan;
            this.events = (NativeEvent*)events;
            next = 0;
            Count = (int)count;
            Current = default(NetEvent);
        }

        /// <summary>How many events there are.</summary>
        public int Count { get; }

        /// <summary>For foreach.</summary>
        public NetEvent Current { get; private set; }

        /// <summary>For foreach.</summary>
        public Frame GetEnumerator() => this;

        /// <summary>For foreach.</summary>
        public bool MoveNext()
        {
            if (next == Count) return false;
            loan.Check();
            Current = new NetEvent(loan, events[next++]);
            return true;
        }
    }

    /// <summary>Something that happened to a client or a server.</summary>
    public unsafe struct NetEvent
    {
        readonly Loan loan;
        readonly NativeEvent native;

        internal NetEvent(Loan loan, NativeEvent native)
        {
            this.loan = loan;
            this.native = native;
        }

        /// <summary>What happened. Skip kinds that you do not know.</summary>
        public EventKind Kind => native.Kind;

        /// <summary>Whom it concerns; on a client, 0.</summary>
        public ulong Player => native.Player;

        /// <summary>The channel of a Message or a Writable.</summary>
        public Channel Channel => native.Channel;

        /// <summary>A Message's bytes, or on a server the join data of a Joining or a Connected.</summary>
        public Payload Data => new Payload(loan, native.Data, native.Size);

        /// <summary>How long before the poll a Message reached the socket.</summary>
        public TimeSpan Age => Native.Time(native.AgeUs);

        /// <summary>The number that the send of a Receipt gave.</summary>
        public ulong Receipt => native.Receipt;

        /// <summary>Whether a Receipt's message is certain to have arrived.</summary>
        public bool Delivered => native.Delivered != 0;

        /// <summary>Whether reliable data was left unacknowledged at a Disconnected.</summary>
        public bool DataLeft => native.DataLeft != 0;

        /// <summary>How long players may go on after a Draining, if the server says.</summary>
        public TimeSpan? TimeLeft => Kind == EventKind.Draining && native.AgeUs != ulong.MaxValue ? Age : (TimeSpan?)null;

        /// <summary>A copy of the unchecked words of an Announcement; or else null.</summary>
        public string ReadText() => Kind == EventKind.Announcement ? System.Text.Encoding.UTF8.GetString(Data.ToArray()) : null;

        /// <summary>A copy of what the player of a Joining or a Connected brought; or else null.</summary>
        public Join ReadJoin()
        {
            loan.Check();
            Join join = native.Join == null ? null : new Join(loan, native.Join);
            loan.End();
            return join;
        }

        /// <summary>A copy of the reason for a Disconnected or a JoinFailed, or why a Joining finds no slot; or null.</summary>
        public Reason ReadReason() => Reason.Read(loan, native.Reason);
    }

    /// <summary>Where a player joined from, and what their ticket says.</summary>
    public sealed class Join
    {
        internal unsafe Join(Loan loan, NativeJoin* native)
        {
            Address = Native.Text(native->Address);
            Account = native->HasTicket != 0 ? native->Account : (ulong?)null;
            Room = Native.Text(native->Room);
            TicketData = new Payload(loan, native->TicketData, native->TicketDataSize).ToArray();
        }

        /// <summary>"IP:PORT"; on a client, the server's.</summary>
        public string Address { get; }

        /// <summary>The backend's id for the player, if they came with a ticket.</summary>
        public ulong? Account { get; }

        /// <summary>The room that the ticket names, or else empty.</summary>
        public string Room { get; }

        /// <summary>The game's data in the ticket.</summary>
        public byte[] TicketData { get; }
    }

    /// <summary>The state of the link to a player or to the server.</summary>
    public struct Link
    {
        readonly NativeLink native;
        readonly NativePath path;

        internal Link(NativeLink native, ulong silenceUs, NativePath path)
        {
            this.native = native;
            this.path = path;
            Silence = Native.Time(silenceUs);
        }

        /// <summary>The time since the peer was last heard. The other figures stand still while it grows.</summary>
        public TimeSpan Silence { get; }

        /// <summary>The smoothed round-trip time.</summary>
        public TimeSpan Rtt => Native.Time(native.RttUs);

        /// <summary>Its mean deviation.</summary>
        public TimeSpan Jitter => Native.Time(native.JitterUs);

        /// <summary>The time since the server started; on a client, an estimate.</summary>
        public TimeSpan ServerTime => Native.Time(native.ServerTimeUs);

        /// <summary>The bytes a second that congestion control allows.</summary>
        public ulong Rate => native.Rate;

        /// <summary>How many more bytes can leave within the tick that was asked about.</summary>
        public ulong Sendable => native.Sendable;

        /// <summary>The share of recent datagrams that were lost, from 0 to 1.</summary>
        public float Loss => native.Loss;

        /// <summary>The most bytes that this end now puts in a datagram.</summary>
        public int DatagramSize => (int)path.DatagramSize;

        /// <summary>The parity sent with the latest fragmented message, as a share of its size.</summary>
        public float Parity => path.Parity;

        /// <summary>The share of recent fragmented messages received that needed parity, from 0 to 1.</summary>
        public float Repaired => path.Repaired;
    }
}
