using System;

namespace Drumfire
{
    /// <summary>A connection to a server, with a network thread of its own.</summary>
    public sealed unsafe partial class Client : IDisposable
    {
        readonly Handle handle;

        // What ConnectAsync has polled, until the first Poll.
        Frame kept;

        Client(IntPtr client)
        {
            handle = new Handle(client, Native.drumfire_client_free);
        }

        /// <summary>Blocks until the player is in, or throws. A game calls ConnectAsync or BeginConnect.</summary>
        public static Client Connect(string address, Config config = null)
        {
            NativeReason whyNot;
            Status status = Native.drumfire_client_connect(
                Native.Utf8(address), Config.HandleOf(config), out IntPtr client, &whyNot);
            Native.CheckConnect(status, &whyNot);
            return new Client(client);
        }

        /// <summary>Returns at once. The first event is Connected, or Disconnected. Close or Dispose cancels.</summary>
        public static Client BeginConnect(string address, Config config = null)
        {
            Native.Check(Native.drumfire_client_begin_connect(
                Native.Utf8(address), Config.HandleOf(config), out IntPtr client));
            return new Client(client);
        }

        /// <summary>All that has happened since the last poll. It waits only if given a timeout.</summary>
        public Frame Poll(TimeSpan timeout = default(TimeSpan))
        {
            if (kept.Count > 0 && !handle.IsClosed)
            {
                Frame first = kept;
                kept = default(Frame);
                return first;
            }
            var loan = new Loan(handle);
            Native.Check(Native.drumfire_client_poll(
                handle, Native.Milliseconds(timeout), out IntPtr events, out UIntPtr count));
            return new Frame(loan, events, count);
        }

        /// <summary>Copies and queues a message. A receipt other than 0 asks for a Receipt event.</summary>
        public SendResult Send(
            Channel channel, byte[] data, int offset, int count, uint key = 0, ulong receipt = 0)
        {
            Native.CheckRange(data, offset, count);
            fixed (byte* start = data) return Send(channel, (IntPtr)(start + offset), count, key, receipt);
        }

        /// <summary>The same, from native or pinned memory.</summary>
        public SendResult Send(Channel channel, IntPtr data, int count, uint key = 0, ulong receipt = 0) =>
            Native.CheckSend(Native.drumfire_client_send(
                handle, channel, key, receipt, (byte*)data, Native.Size(count)));

        /// <summary>Sends what has been queued. Call it once a tick.</summary>
        public void Flush() => Native.Check(Native.drumfire_client_flush(handle));

        /// <summary>How many more bytes a channel can send in a tick and have arrive promptly; 0 if not connected.</summary>
        public long Sendable(Channel channel, TimeSpan tick) =>
            Native.CheckConnected(Native.drumfire_client_sendable(
                handle, channel, Native.Microseconds(tick), out ulong bytes)) ? (long)bytes : 0;

        /// <summary>Drops what a channel has queued and not sent, from the Flush on, even half of a large message.</summary>
        public void Cancel(Channel channel) => Native.Check(Native.drumfire_client_cancel(handle, channel));

        /// <summary>How many bytes have arrived of a large message on this channel, if one is on its way.</summary>
        public bool TryGetProgress(Channel channel, out ulong received, out ulong total)
        {
            Native.Check(Native.drumfire_client_progress(handle, channel, out received, out total));
            return total > 0;
        }

        /// <summary>Flushes and begins to close, without waiting. Disconnected follows.</summary>
        public void Close(uint code = 0, string text = "") =>
            Native.Check(Native.drumfire_client_close(handle, code, Native.Utf8(text)));

        /// <summary>Like Close, but at once: what is still queued is dropped.</summary>
        public void Abort(uint code = 0, string text = "") =>
            Native.Check(Native.drumfire_client_abort(handle, code, Native.Utf8(text)));

        /// <summary>The tick that the server is in, and the first to see what is flushed now; if connected.</summary>
        public bool TryGetTicks(uint rate, out double serverTick, out ulong arrivalTick) =>
            Native.CheckConnected(Native.drumfire_client_ticks(handle, rate, out serverTick, out arrivalTick));

        /// <summary>The state of the link, or null if not connected.</summary>
        public Link? GetLink(TimeSpan tick = default(TimeSpan))
        {
            NativeLink link;
            Status status = Native.drumfire_client_link(handle, Native.Microseconds(tick), &link);
            if (!Native.CheckConnected(status)) return null;
            status = Native.drumfire_client_silence(handle, out ulong silenceUs);
            if (!Native.CheckConnected(status)) return null;
            NativePath path;
            status = Native.drumfire_client_path(handle, &path);
            return Native.CheckConnected(status) ? new Link(link, silenceUs, path) : (Link?)null;
        }

        /// <summary>Closes if need be, and blocks until reliable data has arrived or has made no progress for "connection.close_deadline".</summary>
        public void Dispose() => handle.Dispose();
    }
}
