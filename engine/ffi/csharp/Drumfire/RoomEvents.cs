// What a room's poll returns. Frames and events are values, and make no garbage.

using System;

namespace Drumfire
{
    /// <summary>The events of one poll, for foreach. They last until the next Poll or Dispose.</summary>
    public unsafe struct RoomFrame
    {
        readonly Handle room;
        readonly Loan loan;
        readonly NativeRoomEvent* events;
        int next;

        internal RoomFrame(Handle room, Loan loan, IntPtr events, UIntPtr count)
        {
            this.room = room;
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
            Current = new RoomEvent(room, loan, events + next++);
            return true;
        }
    }

    /// <summary>Something that happened in a room.</summary>
    public unsafe struct RoomEvent
    {
        readonly Handle room;
        readonly Loan loan;
        readonly NativeRoomEvent* lent;
        readonly NativeRoomEvent native;

        internal RoomEvent(Handle room, Loan loan, NativeRoomEvent* lent)
        {
            this.room = room;
            this.loan = loan;
            this.lent = lent;
            native = *lent;
        }

        /// <summary>What happened. Skip kinds that you do not know.</summary>
        public RoomEventKind Kind => native.Kind;

        /// <summary>Whom it is about, or who sent the message or made the change.</summary>
        public uint Member => native.Member;

        /// <summary>The account of a member who Joined or Left, if they came with a ticket.</summary>
        public ulong? Account => native.HasAccount != 0 ? native.Account : (ulong?)null;

        /// <summary>How a member Left.</summary>
        public Departure Departure => native.Departure;

        /// <summary>The channel of a Message or a Writable.</summary>
        public Channel Channel => native.Channel;

        /// <summary>The key that a Message's sender gave.</summary>
        public ushort Key => (ushort)native.Key;

        /// <summary>Whether a Message was addressed to this member: alone, in a list, or as host.</summary>
        public bool Direct => native.Direct != 0;

        /// <summary>The bytes of a Message, Changed or Announcement, or the profile of who Joined or Left.</summary>
        public Payload Data => new Payload(loan, native.Data, native.Size);

        /// <summary>How long before the poll a Message reached the socket.</summary>
        public TimeSpan Age => Kind == RoomEventKind.Draining ? TimeSpan.Zero : Native.Time(native.AgeUs);

        /// <summary>How long members may go on after Draining, if the server says.</summary>
        public TimeSpan? TimeLeft =>
            Kind == RoomEventKind.Draining && native.AgeUs != ulong.MaxValue ? Native.Time(native.AgeUs) : (TimeSpan?)null;

        /// <summary>A copy of the reason for a Disconnected; or else null.</summary>
        public Reason ReadReason() => Reason.Read(loan, native.Reason);

        /// <summary>Whether a Disconnected left reliable data behind.</summary>
        public bool DataLeft => Detail().DataLeft != 0;

        /// <summary>The group that a Message was sent to, if any.</summary>
        public byte? Group
        {
            get
            {
                NativeRoomDetail detail = Detail();
                return detail.HasGroup != 0 ? (byte)detail.Group : (byte?)null;
            }
        }

        /// <summary>The number of the command that was Answered or Listed.</summary>
        public uint Command => Detail().Command;

        /// <summary>Why a command that was Answered was not carried out; or else None.</summary>
        public Denial Denial => Detail().Denial;

        /// <summary>The limit that a denied command would have passed; or else None. Data names it in a sentence.</summary>
        public RoomLimit Limit => Kind == RoomEventKind.Answered ? (RoomLimit)native.Key : RoomLimit.None;

        /// <summary>A copy of the entry that Changed; or else null.</summary>
        public RoomEntry ReadEntry()
        {
            if (Kind != RoomEventKind.Changed) return null;
            NativeRoomDetail detail = Detail();
            return new RoomEntry
            {
                Owner = detail.Owner,
                Key = detail.IsProperty != 0 ? (StateKey)Native.Text(detail.Name) : native.Key,
                Value = detail.Removed != 0 ? null : Data.ToArray(),
                By = native.Member,
                Version = detail.Version,
            };
        }

        /// <summary>A copy of the page that was Listed; or else null.</summary>
        public RoomPage ReadPage()
        {
            if (Kind != RoomEventKind.Listed) return null;
            NativeRoomDetail detail = Detail();
            var page = new RoomPage { Next = detail.Next != 0 ? detail.Next : (ulong?)null };
            for (int i = 0; i < (int)detail.RoomCount; i++) page.Rooms.Add(new Listing(detail.Rooms + i));
            loan.End();
            return page;
        }

        NativeRoomDetail Detail()
        {
            loan.Check();
            NativeRoomDetail detail;
            Native.Check(Native.drumfire_room_detail(room, lent, &detail));
            return detail;
        }
    }
}
