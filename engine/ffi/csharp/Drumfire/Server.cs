using System;
using System.Collections.Generic;

namespace Drumfire
{
    /// <summary>A game server and its threads.</summary>
    public sealed unsafe partial class Server : IDisposable
    {
        readonly Handle handle;
        readonly RuntimeSignals signals;

        // Held while the list of refusals is read, which the next send to many replaces.
        readonly object sendingToMany = new object();

        /// <summary>Binds "IP:PORT" and starts the threads.</summary>
        public Server(string address, Config config = null) : this(Bind(address, config), new RuntimeSignals(0))
        {
        }

        Server(IntPtr server, RuntimeSignals signals)
        {
            this.signals = signals;
            handle = new Handle(server, pointer => signals.Around(() => Native.drumfire_server_free(pointer)));
            NativeServerInfo info;
            Native.Check(Native.drumfire_server_info(handle, &info));
            Port = (int)info.Port;
            PublicKey = Native.Text(info.PublicKey);
        }

        /// <summary>Starts a server as drumfire serve does, on "serve.listen". Ask IsOver on each tick.</summary>
        public static Server Host(Config config = null, Service services = Service.All)
        {
            var signals = new RuntimeSignals(services);
            Native.Check(Native.drumfire_server_host(Config.HandleOf(config), services, out IntPtr server));
            return new Server(server, signals);
        }

        /// <summary>The port, also when it was left to the system.</summary>
        public int Port { get; }

        /// <summary>The key that clients can pin.</summary>
        public string PublicKey { get; }

        /// <summary>The port of /metrics, /healthz and /readyz, or 0 if they are not served.</summary>
        public int MetricsPort
        {
            get
            {
                Native.Check(Native.drumfire_server_metrics_port(handle, out uint port));
                return (int)port;
            }
        }

        /// <summary>The time since the start. For clients, tick n begins at n / rate seconds.</summary>
        public TimeSpan Time
        {
            get
            {
                Native.Check(Native.drumfire_server_time(handle, out ulong timeUs));
                return Native.Time(timeUs);
            }
        }

        /// <summary>Which limit refused the last send that met one.</summary>
        public Limit LimitMet
        {
            get
            {
                Native.Check(Native.drumfire_server_limit_met(handle, out Limit limit));
                return limit;
            }
        }

        /// <summary>Whether a Poll after Shutdown has found that no more events will come.</summary>
        public bool IsStopped { get; private set; }

        /// <summary>All that has happened since the last poll. It waits only if given a timeout.</summary>
        public Frame Poll(TimeSpan timeout = default(TimeSpan))
        {
            var loan = new Loan(handle);
            Status status = Native.drumfire_server_poll(
                handle, Native.Milliseconds(timeout), out IntPtr events, out UIntPtr count);
            IsStopped = status == Status.Stopped;
            if (!IsStopped) Native.Check(status);
            return new Frame(loan, events, count);
        }

        /// <summary>Copies and queues a message. A receipt other than 0 asks for a Receipt event.</summary>
        public SendResult Send(
            ulong player, Channel channel, byte[] data, int offset, int count, uint key = 0,
            ulong receipt = 0)
        {
            Native.CheckRange(data, offset, count);
            fixed (byte* start = data)
                return Send(player, channel, (IntPtr)(start + offset), count, key, receipt);
        }

        /// <summary>The same, from native or pinned memory.</summary>
        public SendResult Send(
            ulong player, Channel channel, IntPtr data, int count, uint key = 0, ulong receipt = 0) =>
            Native.CheckSend(Native.drumfire_server_send(
                handle, player, channel, key, receipt, (byte*)data, Native.Size(count)));

        /// <summary>Queues a message for the first playerCount players; adds those who are full to refused.</summary>
        public void SendMany(
            ulong[] players, int playerCount, Channel channel, byte[] data, int offset, int count,
            uint key = 0, ulong receipt = 0, List<ulong> refused = null)
        {
            Native.CheckRange(players, 0, playerCount);
            Native.CheckRange(data, offset, count);
            fixed (ulong* targets = players)
            fixed (byte* start = data)
                SendManyPinned(targets, playerCount, channel, start + offset, count, key, receipt, refused);
        }

        /// <summary>SendMany, to all who were connected as of the last poll.</summary>
        public void Broadcast(
            Channel channel, byte[] data, int offset, int count, uint key = 0, ulong receipt = 0,
            List<ulong> refused = null)
        {
            Native.CheckRange(data, offset, count);
            fixed (byte* start = data) BroadcastPinned(channel, start + offset, count, key, receipt, refused);
        }

        /// <summary>Sends what has been queued, with every Accept, Reject and Close. Call it once a tick.</summary>
        public void Flush() => Native.Check(Native.drumfire_server_flush(handle));

        /// <summary>How many more bytes a channel can send in a tick and have arrive promptly; 0 if the player is gone.</summary>
        public long Sendable(ulong player, Channel channel, TimeSpan tick) =>
            Native.CheckConnected(Native.drumfire_server_sendable(
                handle, player, channel, Native.Microseconds(tick), out ulong bytes)) ? (long)bytes : 0;

        /// <summary>Drops what a channel has queued and not sent, from the Flush on, even half of a large message.</summary>
        public void Cancel(ulong player, Channel channel) =>
            Native.Check(Native.drumfire_server_cancel(handle, player, channel));

        /// <summary>How many bytes have arrived of a player's large message on this channel, if one is on its way.</summary>
        public bool TryGetProgress(ulong player, Channel channel, out ulong received, out ulong total)
        {
            Native.Check(Native.drumfire_server_progress(handle, player, channel, out received, out total));
            return total > 0;
        }

        /// <summary>Lets in a player who is Joining.</summary>
        public void Accept(ulong player) => Native.Check(Native.drumfire_server_accept(handle, player));

        /// <summary>Lets them in under an account that the game has checked, unless that is banned.</summary>
        public void Accept(ulong player, ulong account)
        {
            SetAccount(player, account);
            Accept(player);
        }

        /// <summary>Names a player's account for bans, listings and the log. If it is banned, they are closed.</summary>
        public void SetAccount(ulong player, ulong account) =>
            Native.Check(Native.drumfire_server_set_account(handle, player, account));

        /// <summary>
        /// Keeps the slot of a player who is Joining or Connected in the last Poll, under their id, through
        /// a full server and a drain. Returns false if they have no slot.
        /// </summary>
        public bool KeepSlot(ulong player) => Native.CheckConnected(Native.drumfire_server_keep_slot(handle, player));

        /// <summary>Lets a player who is Joining into a kept slot, even if the server is full or draining.</summary>
        public void AcceptInto(ulong player, ulong slot) =>
            Native.Check(Native.drumfire_server_accept_into(handle, player, slot));

        /// <summary>Stops keeping a slot.</summary>
        public void ReleaseSlot(ulong slot) => Native.Check(Native.drumfire_server_release_slot(handle, slot));

        /// <summary>Turns down a player who is Joining.</summary>
        public void Reject(ulong player, uint code, string text) =>
            Native.Check(Native.drumfire_server_reject(handle, player, code, Native.Utf8(text)));

        /// <summary>Closes a player's connection, once their reliable data has arrived.</summary>
        public void Close(ulong player, uint code, string text) =>
            Native.Check(Native.drumfire_server_close(handle, player, code, Native.Utf8(text)));

        /// <summary>Like Close, but what is queued for the player is dropped.</summary>
        public void Abort(ulong player, uint code, string text) =>
            Native.Check(Native.drumfire_server_abort(handle, player, code, Native.Utf8(text)));

        /// <summary>Stops taking a player's reliable messages, from the Flush on.</summary>
        public void Pause(ulong player) => Native.Check(Native.drumfire_server_pause(handle, player));

        /// <summary>Undoes Pause, from the Flush on.</summary>
        public void Resume(ulong player) => Native.Check(Native.drumfire_server_resume(handle, player));

        /// <summary>After Host: acts on signals and the fleet, and says whether a drain has begun and is over.</summary>
        public bool IsOver()
        {
            Native.Check(Native.drumfire_server_is_over(handle, out byte over));
            signals.HasDrained = over != 0;
            return over != 0;
        }

        /// <summary>Drains, and takes no more messages. The next Poll has the last ones.</summary>
        public void StopReceiving() => Native.Check(Native.drumfire_server_stop_receiving(handle));

        /// <summary>Begins to close every player. Poll until IsStopped for the last events.</summary>
        public void Shutdown() => Native.Check(Native.drumfire_server_shutdown(handle));

        /// <summary>Refuses all further joins.</summary>
        public void Drain() => Native.Check(Native.drumfire_server_drain(handle));

        /// <summary>The state of the link to a player, or null if they are gone.</summary>
        public Link? GetLink(ulong player, TimeSpan tick = default(TimeSpan))
        {
            NativeLink link;
            Status status = Native.drumfire_server_link(handle, player, Native.Microseconds(tick), &link);
            if (!Native.CheckConnected(status)) return null;
            status = Native.drumfire_server_silence(handle, player, out ulong silenceUs);
            if (!Native.CheckConnected(status)) return null;
            NativePath path;
            status = Native.drumfire_server_path(handle, player, &path);
            return Native.CheckConnected(status) ? new Link(link, silenceUs, path) : (Link?)null;
        }

        /// <summary>A counter or gauge by its name, such as "players" or "resends".</summary>
        public ulong GetStat(string name)
        {
            Native.Check(Native.drumfire_server_stat(handle, Native.Utf8(name), out ulong value));
            return value;
        }

        /// <summary>Closes every player, blocks while their reliable data arrives, and stops.</summary>
        public void Dispose()
        {
            lock (sendingToMany) handle.Dispose();
        }

        static IntPtr Bind(string address, Config config)
        {
            Native.Check(Native.drumfire_server_bind(
                Native.Utf8(address), Config.HandleOf(config), out IntPtr server));
            return server;
        }

        void SendManyPinned(
            ulong* players, int playerCount, Channel channel, byte* data, int count, uint key, ulong receipt,
            List<ulong> refused)
        {
            lock (sendingToMany)
            {
                Native.Check(Native.drumfire_server_send_many(
                    handle, players, Native.Size(playerCount), channel, key, receipt, data, Native.Size(count),
                    out IntPtr ids, out UIntPtr idCount));
                Collect((ulong*)ids, idCount, refused);
            }
        }

        void BroadcastPinned(Channel channel, byte* data, int count, uint key, ulong receipt, List<ulong> refused)
        {
            lock (sendingToMany)
            {
                Native.Check(Native.drumfire_server_broadcast(
                    handle, channel, key, receipt, data, Native.Size(count), out IntPtr ids, out UIntPtr idCount));
                Collect((ulong*)ids, idCount, refused);
            }
        }

        void Collect(ulong* ids, UIntPtr count, List<ulong> refused)
        {
            for (int i = 0; refused != null && i < (int)count; i++) refused.Add(ids[i]);
            GC.KeepAlive(handle);
        }
    }
}
