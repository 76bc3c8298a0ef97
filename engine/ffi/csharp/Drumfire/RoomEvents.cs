// What a room's poll returns. Frames and events are values, and make no garbage.

using System;

namespace Drumfire
{
    /// <summary>The events of one poll, for foreach. They last until the next Poll or Dispose.</summary>
    public unsafe struct RoomFrame
    {
        readonly Loan loan;
        readonly NativeRoomEvent* events;
        int next;

        internal RoomFrame(Loan loan, IntPtr events, UIntPtr count)
        {
            this.loan = loan;
            this.events = (NativeRoomEvent*)events;
            next = 0;
            Count = (int)count;
            Current = default(RoomEvent);
        }

        /// <summary>How many events there are.</summary>
        public int Count { get; }

        /// <summary>For foreach.</summary>
        public RoomEvent Current { get; private set; }

        /// <summary>For foreach.</summary>
        public RoomFrame GetEnumerator() => this;

        /// <summary>For foreach.</summary>
        public bool MoveNext()
        {
            if (next == Count) return false;
            loan.Check();
            Current = new RoomEvent(loan, events[next++]);
            return true;
        }
    }

    /// <summary>Something that happened in a room.</summary>
    public unsafe struct RoomEvent
    {
        readonly Loan loan;
        readonly NativeRoomEvent native;

        internal RoomEvent(Loan loan, NativeRoomEvent native)
        {
            this.loan = loan;
            this.native = native;
        }

        /// <summary>What happened. Skip kinds that you do not know.</summary>
        public RoomEventKind Kind => native.Kind;

        /// <summary>Who was welcomed, joined, left, became host or sent the message.</summary>
        public uint Member => native.Member;

        /// <summary>The account of a member who Joined or Left, if they came with a ticket.</summary>
        public ulong? Account => native.HasAccount != 0 ? native.Account : (ulong?)null;

        /// <summary>How a member Left.</summary>
        public Departure Departure => native.Departure;

        /// <summary>The channel of a Message or a Writable.</summary>
        public Channel Channel => native.Channel;

        /// <summary>The key that a Message's sender gave.</summary>
        public ushort Key => (ushort)native.Key;

        /// <summary>Whether a Message was for this member alone.</summary>
        public bool Direct => native.Direct != 0;

        /// <summary>A Message's bytes, or the profile of a member who Joined or Left.</summary>
        public Payload Data => new Payload(loan, native.Data, native.Size);

        /// <summary>How long before the poll a Message reached the socket.</summary>
        public TimeSpan Age => Native.Time(native.AgeUs);

        /// <summary>A copy of the reason for a Disconnected; or else null.</summary>
        public Reason ReadReason() => Reason.Read(loan, native.Reason);
    }
}
