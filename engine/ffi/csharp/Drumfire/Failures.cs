// Why a call failed, and why a connection ended.

using System;

namespace Drumfire
{
    /// <summary>A call that the library refused.</summary>
    public sealed class DrumfireException : Exception
    {
        internal DrumfireException(Status status, string message, Reason reason) : base(message)
        {
            Status = status;
            Reason = reason;
        }

        /// <summary>The kind of failure.</summary>
        public Status Status { get; }

        /// <summary>Why the player did not get in, if the status is CannotConnect; or else null.</summary>
        public Reason Reason { get; }
    }

    /// <summary>What became of a send. Any other failure throws.</summary>
    public enum SendResult
    {
        /// <summary>The message leaves with the next Flush.</summary>
        Queued,
        /// <summary>The channel is over its budget. A Writable event follows once there is room.</summary>
        Full,
        /// <summary>There is no such connection or member now.</summary>
        NotConnected,
    }

    /// <summary>Why a connection ended or never began.</summary>
    public sealed class Reason
    {
        /// <summary>The code with which a server's operator removes a player.</summary>
        public const uint Kicked = Native.CodeKicked;

        /// <summary>The code for a banned player. The text says why and for how long.</summary>
        public const uint Banned = Native.CodeBanned;

        readonly string sentence;

        internal unsafe Reason(NativeReason* native)
        {
            Cause = native->Cause;
            Code = native->Code;
            Text = Native.Text(native->Text);
            sentence = Native.Text(native->Sentence);
        }

        internal static unsafe Reason Read(Loan loan, NativeReason* native)
        {
            loan.Check();
            Reason reason = native == null ? null : new Reason(native);
            loan.End();
            return reason;
        }

        /// <summary>The kind of reason.</summary>
        public Cause Cause { get; }

        /// <summary>A Refusal if the cause is Refused, a relay's Dismissal, or the game's own code.</summary>
        public uint Code { get; }

        /// <summary>The game's own words, unchecked; or else empty.</summary>
        public string Text { get; }

        /// <summary>All of it as an English sentence, fit for a log.</summary>
        public override string ToString() => sentence;
    }
}
