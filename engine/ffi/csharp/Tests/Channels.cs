// A channel's room in a tick, cancelling, and the progress of a large message.

using System;
using Drumfire;

static partial class Tests
{
    static void ALargeMessageIsWatchedAndCancelledAtBothEnds()
    {
        using (var server = new Server("127.0.0.1:0"))
        using (Config slow = new Config().Set("link.simulate", "rtt=10ms,rate=1mbit"))
        using (Client client = Client.Connect(Address(server), slow))
        {
            ulong player = Next(server.Poll, EventKind.Connected).Player;
            var tick = TimeSpan.FromMilliseconds(50);
            Equal(true, server.Sendable(player, Channel.Ordered, tick) > 0);
            Equal(true, client.Sendable(Channel.Ordered, tick) > 0);
            Equal(false, client.TryGetProgress(Channel.Ordered, out ulong received, out ulong total));

            var map = new byte[1000000];
            server.Send(player, Channel.Ordered, map, 0, map.Length);
            client.Send(Channel.Ordered, map, 0, map.Length);
            Equal(0L, server.Sendable(player, Channel.Ordered, tick) + client.Sendable(Channel.Ordered, tick));
            server.Flush();
            client.Flush();
            Until(() => client.TryGetProgress(Channel.Ordered, out received, out total));
            Equal(true, received > 0 && total == 1000000);
            Until(() => server.TryGetProgress(player, Channel.Ordered, out received, out total));
            Equal(true, received > 0 && total == 1000000);

            server.Cancel(player, Channel.Ordered);
            client.Cancel(Channel.Ordered);
            server.Send(player, Channel.Ordered, Hello, 0, Hello.Length);
            client.Send(Channel.Ordered, Hello, 0, Hello.Length);
            server.Flush();
            client.Flush();
            Equal("hello", Text(Next(client.Poll, EventKind.Message).Data));
            Equal("hello", Text(Next(server.Poll, EventKind.Message).Data));
        }
    }
}
