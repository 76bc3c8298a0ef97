// Clients and servers.

using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using Drumfire;

static partial class Tests
{
    static void ATicketIsVettedSpentAndShown(string key)
    {
        Func<Config> pass = () => new Config().SetJoinData(Hello)
            .SetPass(Library.MintTicket(key, 42, "eu", Minute, "bühne", new byte[] { 1, 2 }));
        using (Config config = new Config().AddTicketKey(key).Set("tickets.audience", "eu").EnableVetting())
        using (var server = new Server("127.0.0.1:0", config))
        using (Config first = pass(), second = pass())
        {
            Task<Reason> rejected = Task.Run(() => WhyNot(() => Client.Connect(Address(server), first)));
            NetEvent joining = Next(server.Poll, EventKind.Joining);
            Join join = joining.ReadJoin();
            Equal("42 bühne 01-02", $"{join.Account} {join.Room} {BitConverter.ToString(join.TicketData)}");
            Equal("hello 127.0.0.1", $"{Text(joining.Data)} {join.Address.Split(':')[0]}");
            server.Reject(joining.Player, 9, "später");
            server.Flush();
            Equal("Rejected 9 später", Describe(rejected.Result));
            Equal((uint)Refusal.TicketUsed, WhyNot(() => Client.Connect(Address(server), first)).Code);

            Task<Client> accepted = Task.Run(() => Client.Connect(Address(server), second));
            ulong player = Next(server.Poll, EventKind.Joining).Player;
            server.Accept(player);
            server.Flush();
            using (Client client = accepted.Result)
            {
                Equal(true, server.GetLink(player, Minute).Value.Sendable > 0);
                server.Close(player, 3, "bye");
                server.Flush();
                NetEvent end = Next(client.Poll, EventKind.Disconnected);
                Equal("ClosedByPeer 3 bye False", $"{Describe(end.ReadReason())} {end.DataLeft}");
                Equal(SendResult.NotConnected, client.Send(Channel.Ordered, Hello, 0, 1));
                Equal(false, client.GetLink().HasValue);
            }
        }
    }

    static void KeysArePinnedAndGamesMustMatch()
    {
        using (Config config = new Config().SetServerKey("drumfire-server-key-1-" + new string('7', 64)))
        using (Server server = new Server("127.0.0.1:0", config), other = new Server("127.0.0.1:0"))
        using (Config pinned = new Config().SetPinnedKey(server.PublicKey))
        using (Config foreign = new Config().SetChannel(Channel.Custom, Delivery.Reliable))
        using (Client client = Client.Connect(Address(server), pinned))
        {
            Equal(1UL, server.GetStat("players"));
            Equal(Cause.WrongServerKey, WhyNot(() => Client.Connect(Address(other), pinned)).Cause);
            Equal((uint)Refusal.Channels, WhyNot(() => Client.Connect(Address(server), foreign)).Code);
            server.Drain();
            Equal(false, Next(client.Poll, EventKind.Draining).TimeLeft.HasValue);
            Equal((uint)Refusal.Draining, WhyNot(() => Client.Connect(Address(server))).Code);
            client.Close(5, "off");
            Equal("ClosedByPeer 5 off", Describe(Next(server.Poll, EventKind.Disconnected).ReadReason()));
        }
    }

    static void AFullPlayerIsNamedAndBecomesWritable()
    {
        const Channel Narrow = Channel.Custom + 63;
        using (Config config = new Config().SetChannel(Narrow, Delivery.ReliableOrdered, budget: 8))
        using (var server = new Server("127.0.0.1:0", config))
        using (Client client = Client.Connect(Address(server), config))
        {
            ulong player = Next(server.Poll, EventKind.Connected).Player;
            var refused = new List<ulong>();
            server.Broadcast(Narrow, Hello, 1, 4, refused: refused);
            Equal(0, refused.Count);
            server.SendMany(new[] { player, player + 1 }, 2, Narrow, Hello, 0, 5, refused: refused);
            Equal(player, refused.Single());
            Equal(SendResult.Full, server.Send(player, Narrow, Hello, 0, 5));
            server.Flush();
            NetEvent message = Next(client.Poll, EventKind.Message);
            Equal($"{Narrow} ello True", $"{message.Channel} {Text(message.Data)} {message.Age < Minute}");
            Equal(Narrow, Next(server.Poll, EventKind.Writable).Channel);

            client.Send(Channel.Latest, Hello, 0, 0, key: 1, receipt: ulong.MaxValue);
            client.Flush();
            NetEvent receipt = Next(client.Poll, EventKind.Receipt);
            Equal($"{ulong.MaxValue} True", $"{receipt.Receipt} {receipt.Delivered}");
            Link link = client.GetLink().Value;
            Equal(true, link.Rtt > TimeSpan.Zero && link.ServerTime > TimeSpan.Zero && link.Rate > 0);
            // An idle peer is heard about once a second, so each end must soon see a longer silence.
            foreach (Func<Link?> get in new Func<Link?>[] { () => client.GetLink(), () => server.GetLink(player) })
            {
                Equal(true, SpinWait.SpinUntil(() => get().Value.Silence.TotalSeconds > 0.2, Minute));
                Equal(true, get().Value.Silence.TotalSeconds < 10);
                Equal(true, get().Value.DatagramSize >= 1200 && get().Value.DatagramSize <= 1452);
                Equal(0f, get().Value.Parity + get().Value.Repaired);
            }
        }
    }

    static void StaleEventsAndBadArgumentsThrow()
    {
        using (var server = new Server("127.0.0.1:0"))
        using (var config = new Config())
        {
            Equal(Status.BadSetting, Throws<DrumfireException>(() => config.Set("no.such", "1")).Status);
            Throws<ArgumentException>(() => config.Set("game.id", "cut\0short"));
            Client client = Client.Connect(Address(server));
            Throws<ArgumentOutOfRangeException>(() => client.Send(Channel.Ordered, Hello, 1, 5));
            Throws<DrumfireException>(() => client.Send(Channel.Ordered, IntPtr.Zero, 5));
            NetEvent theirs = Next(server.Poll, EventKind.Connected), ours = Next(client.Poll, EventKind.Connected);
            server.Poll();
            Throws<InvalidOperationException>(() => theirs.ReadJoin());
            client.Dispose();
            Throws<InvalidOperationException>(() => ours.ReadJoin());
            Throws<ObjectDisposedException>(client.Flush);
        }
    }

    static void ATickMakesNoGarbage()
    {
        using (var server = new Server("127.0.0.1:0"))
        using (Client client = Client.Connect(Address(server)))
        {
            var buffer = new byte[Hello.Length];
            long before = 0;
            // The first hundred echoes leave the runtime time to compile.
            for (int echoes = 0; echoes < 300;)
            {
                if (echoes < 100) before = GC.GetAllocatedBytesForCurrentThread();
                client.Send(Channel.Ordered, Hello, 0, Hello.Length);
                client.Flush();
                foreach (NetEvent e in server.Poll(Moment))
                    if (e.Kind == EventKind.Message) server.Send(e.Player, e.Channel, e.Data.Pointer, e.Data.Length);
                server.Flush();
                foreach (NetEvent e in client.Poll(Moment))
                {
                    e.Data.CopyTo(buffer);
                    echoes++;
                }
                client.GetLink();
            }
            Equal(0L, GC.GetAllocatedBytesForCurrentThread() - before);
            Equal("hello", Encoding.UTF8.GetString(buffer));
            Equal(true, GC.GetAllocatedBytesForCurrentThread() > before);
        }
    }

    static void AConnectOrJoinDoesNotBlockAndCanBeCancelled(string relay)
    {
        using (Config config = new Config().EnableVetting())
        using (var server = new Server("127.0.0.1:0", config))
        using (Client client = Client.BeginConnect(Address(server)), nameless = Client.BeginConnect("no port"))
        {
            Equal(Cause.Unresolved, Next(nameless.Poll, EventKind.Disconnected).ReadReason().Cause);
            ulong player = Next(server.Poll, EventKind.Joining).Player;
            Equal(false, client.TryGetTicks(60, out double tick, out ulong arrival));
            server.Accept(player);
            server.Flush();
            Next(client.Poll, EventKind.Connected);
            Until(() => client.TryGetTicks(60, out tick, out arrival));
            Equal(true, arrival > tick && Math.Abs(tick / 60 - server.Time.TotalSeconds) < 2);
            using (Client cancelled = Client.BeginConnect(Address(server)))
            {
                Next(server.Poll, EventKind.Joining);
                cancelled.Abort(2, "back");
                Equal("Closed 2 back", Describe(Next(cancelled.Poll, EventKind.Disconnected).ReadReason()));
            }
        }
        using (Room room = Room.BeginJoin(relay, "porch"))
        {
            Equal("", room.Name);
            Equal(Next(room, RoomEventKind.Welcomed).Member, room.Me);
            Equal("porch", room.Name);
        }
    }

    static void APausedPlayerWaitsAndAnAbortIsHeard()
    {
        using (Config config = new Config().Set("limits.reliable_queue", "1KiB"))
        using (var server = new Server("127.0.0.1:0", config))
        using (Client client = Client.Connect(Address(server)))
        {
            ulong player = Next(server.Poll, EventKind.Connected).Player;
            server.Pause(player);
            server.Send(player, Channel.Ordered, Hello, 0, 1);
            server.Flush();
            Next(client.Poll, EventKind.Message);
            client.Send(Channel.Ordered, Hello, 0, 5);
            client.Flush();
            Equal(0, server.Poll(TimeSpan.FromMilliseconds(200)).Count);
            server.Resume(player);
            server.Flush();
            Equal("hello", Text(Next(server.Poll, EventKind.Message).Data));

            Equal(Limit.None, server.LimitMet);
            Until(() => server.Send(player, Channel.Ordered, new byte[500], 0, 500) == SendResult.Full);
            Equal(Limit.ChannelBudget, server.LimitMet);
            server.Abort(player, 6, "out");
            server.Flush();
            NetEvent end = Next(client.Poll, EventKind.Disconnected);
            Equal("ClosedByPeer 6 out True", $"{Describe(end.ReadReason())} {end.DataLeft}");
        }
    }

    static void AShutdownHandsOverTheLastEvents()
    {
        using (var server = new Server("127.0.0.1:0"))
        using (Client client = Client.Connect(Address(server)))
        {
            server.StopReceiving();
            Equal((uint)Refusal.Draining, WhyNot(() => Client.Connect(Address(server))).Code);
            server.Shutdown();
            Equal(Cause.Shutdown, Next(server.Poll, EventKind.Disconnected).ReadReason().Cause);
            Until(() => server.Poll().Count == 0 && server.IsStopped);
            Equal(Cause.Shutdown, Next(client.Poll, EventKind.Disconnected).ReadReason().Cause);
        }
    }
}
