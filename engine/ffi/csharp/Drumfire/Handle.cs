// Ownership of the library's handles, and of the events that a poll lends.

using System;
using System.Runtime.InteropServices;

namespace Drumfire
{
    // The runtime keeps a SafeHandle alive through each call, and frees it once.
    internal sealed class Handle : SafeHandle
    {
        readonly Action<IntPtr> free;

        // Counts the polls, so that an event can tell when its memory is gone.
        public long Generation;

        public Handle(IntPtr pointer, Action<IntPtr> free) : base(IntPtr.Zero, true)
        {
            this.free = free;
            SetHandle(pointer);
        }

        public override bool IsInvalid => handle == IntPtr.Zero;

        protected override bool ReleaseHandle()
        {
            Generation++;
            free(handle);
            return true;
        }
    }

    // Stands for one poll of one handle.
    internal struct Loan
    {
        readonly Handle owner;
        readonly long generation;

        // Ends the handle's last loan.
        public Loan(Handle owner)
        {
            this.owner = owner;
            generation = ++owner.Generation;
        }

        public void Check()
        {
            if (owner == null || owner.Generation != generation)
                throw new InvalidOperationException("events last only until the next Poll or Dispose");
        }

        public void End() => GC.KeepAlive(owner);
    }

    /// <summary>Bytes that the library lends until the next Poll or Dispose; then reading throws.</summary>
    public partial struct Payload
    {
        readonly Loan loan;
        readonly IntPtr pointer;

        internal Payload(Loan loan, IntPtr pointer, UIntPtr size)
        {
            this.loan = loan;
            this.pointer = pointer;
            Length = (int)size;
        }

        /// <summary>How many bytes there are.</summary>
        public int Length { get; }

        /// <summary>Where they are, to wrap in a NativeArray without a copy.</summary>
        public IntPtr Pointer
        {
            get
            {
                loan.Check();
                return pointer;
            }
        }

        /// <summary>Copies them into a buffer of yours, and makes no garbage.</summary>
        public void CopyTo(byte[] buffer, int offset = 0)
        {
            Native.CheckRange(buffer, offset, Length);
            if (Length > 0) Marshal.Copy(Pointer, buffer, offset, Length);
            loan.End();
        }

        /// <summary>Copies them into a new array.</summary>
        public byte[] ToArray()
        {
            var copy = new byte[Length];
            CopyTo(copy);
            return copy;
        }
    }
}
