// The forms that take and give spans.

using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;
using System.Threading;
using Drumfire;

static partial class Tests
{
    static ReadOnlySpan<byte> Part(int start, int length) => new ReadOnlySpan<byte>(Hello, start, length);

    static void SpansAreSentAndLentWithoutGarbage()
    {
        const Channel Narrow = Channel.Custom;
        using (Config config = new Config().SetChannel(Narrow, Delivery.ReliableOrdered, budget: 8))
        using (var server = new Server("127.0.0.1:0", config))
        using (Client client = Client.Connect(Address(server), config))
        {
            ulong[] players = { Next(server.Poll, EventKind.Connected).Player };
            client.Send(Channel.Ordered, default(ReadOnlySpan<byte>), receipt: 7);
            client.Flush();
            Equal(0, Next(server.Poll, EventKind.Message).Data.AsSpan().Length);
            Equal(7UL, Next(client.Poll, EventKind.Receipt).Receipt);

            var refused = new List<ulong>();
            server.Broadcast(Narrow, Part(1, 4), refused: refused);
            server.SendMany(new ReadOnlySpan<ulong>(players), Narrow, Part(0, 5), refused: refused);
            Equal(players[0], refused.Single());
            server.Flush();
            Payload data = Next(client.Poll, EventKind.Message).Data;
            Equal("ello", Encoding.UTF8.GetString(data.AsSpan().ToArray()));
            Throws<ArgumentException>(() => data.CopyTo(new Span<byte>(new byte[3])));
            client.Poll();
            Throws<InvalidOperationException>(() => data.AsSpan());

            var buffer = new byte[4];
            long before = 0;
            // The first hundred echoes leave the runtime time to compile.
            for (int echoes = 0; echoes < 200;)
            {
                if (echoes < 100) before = GC.GetAllocatedBytesForCurrentThread();
                client.Send(Channel.Ordered, Part(0, 3));
                client.Flush();
                foreach (NetEvent e in server.Poll(Moment))
                    if (e.Kind == EventKind.Message) server.Send(e.Player, e.Channel, e.Data.AsSpan());
                server.Flush();
                foreach (NetEvent e in client.Poll(Moment))
                {
                    e.Data.CopyTo(new Span<byte>(buffer, 1, 3));
                    echoes++;
                }
            }
            Equal(0L, GC.GetAllocatedBytesForCurrentThread() - before);
            Equal("\0hel", Encoding.UTF8.GetString(buffer));
        }
    }

    static void SpansReachMembers(string relay)
    {
        using (Room host = Room.Join(relay, "bridge"), guest = Room.Join(relay, "bridge"))
        {
            Equal(Denial.None, Answer(host, host.Command(RoomCommand.Subscribe, 9)));
            Func<SendResult, string> heard = sent =>
            {
                guest.Flush();
                RoomEvent e = Next(host, RoomEventKind.Message);
                return $"{sent} {Text(e.Data)} {e.Key} {e.Direct} {e.Group}";
            };
            Equal("Queued he 1 False ", heard(guest.Send(Room.Others, Channel.Latest, Part(0, 2), key: 1)));
            Equal("Queued el 2 True ", heard(guest.SendToHost(Channel.Latest, Part(1, 2), key: 2)));
            Equal("Queued ll 3 False 9", heard(guest.SendToGroup(9, Channel.Latest, Part(2, 2), key: 3)));
            var members = new[] { host.Me };
            Equal("Queued lo 4 True ", heard(guest.SendMany(new ReadOnlySpan<uint>(members), Channel.Latest, Part(3, 2), key: 4)));
        }
    }
}
