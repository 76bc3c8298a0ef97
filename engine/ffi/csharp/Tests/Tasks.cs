// Connecting and joining as tasks.

using System;
using System.Collections.Generic;
using System.Threading;
using System.Threading.Tasks;
using Drumfire;

static partial class Tests
{
    static void AnAwaitedConnectKeepsItsFirstEvents()
    {
        using (Config config = new Config().EnableVetting())
        using (var server = new Server("127.0.0.1:0", config))
        {
            Task<Client> connecting;
            using (Config own = new Config().SetJoinData(Hello)) connecting = Client.ConnectAsync(Address(server), own);
            NetEvent joining = Next(server.Poll, EventKind.Joining);
            Equal("hello False", $"{Text(joining.Data)} {connecting.IsCompleted}");
            server.Accept(joining.Player);
            server.Send(joining.Player, Channel.Ordered, Hello, 0, 5);
            server.Flush();
            using (Client client = connecting.Result)
            {
                Equal(SendResult.Queued, client.Send(Channel.Ordered, Hello, 0, 1));
                var seen = new List<string>();
                Until(() =>
                {
                    foreach (NetEvent e in client.Poll()) seen.Add($"{e.Kind} {e.ReadJoin()?.Address ?? Text(e.Data)}");
                    return seen.Count >= 2;
                });
                Equal($"Connected {Address(server)},Message hello", string.Join(",", seen));
                Equal(0, client.Poll().Count);
            }
        }
        using (var server = new Server("127.0.0.1:0"))
        {
            Client unpolled = Client.ConnectAsync(Address(server)).Result;
            unpolled.Dispose();
            Throws<ObjectDisposedException>(() => unpolled.Poll());
        }
    }

    static void AnAwaitedConnectFailsWithItsReason()
    {
        using (var server = new Server("127.0.0.1:0"))
        using (Config other = new Config().Set("game.id", "other"))
        {
            DrumfireException failure = Throws<DrumfireException>(Awaiting(Client.ConnectAsync(Address(server), other)));
            Equal("CannotConnect Refused", $"{failure.Status} {failure.Reason.Cause}");
            Equal(Throws<DrumfireException>(() => Client.Connect(Address(server), other)).Message, failure.Message);
        }
        Equal(Cause.Unresolved, WhyNot(Awaiting(Client.ConnectAsync("no port"))).Cause);
    }

    static void ACancelEndsAnAwaitedConnectOrJoin()
    {
        var attempts = new Func<string, CancellationToken, Task>[]
        {
            (address, token) => Client.ConnectAsync(address, cancellationToken: token),
            (address, token) => Room.JoinAsync(address, "porch", cancellationToken: token),
            (address, token) => Room.EnterAsync(address, new RoomRequest { Mode = RoomMode.Quick }, null, token),
        };
        foreach (Func<string, CancellationToken, Task> attempt in attempts)
            using (Config config = new Config().EnableVetting())
            using (var server = new Server("127.0.0.1:0", config))
            using (var source = new CancellationTokenSource())
            {
                Task task = attempt(Address(server), source.Token);
                ulong player = Next(server.Poll, EventKind.Joining).Player;
                source.Cancel();
                Equal(source.Token, Throws<OperationCanceledException>(Awaiting(task)).CancellationToken);
                Equal(true, task.IsCanceled);
                // A connection that had been left open would now stay.
                server.Accept(player);
                server.Flush();
                Until(() => server.Poll().Count == 0 && server.GetStat("players") == 0);
                Equal(true, attempt(Address(server), source.Token).IsCanceled);
            }
    }

    static void AnAwaitedJoinKeepsItsFirstEvents(string relay)
    {
        using (Room host = Room.JoinAsync(relay, "attic", Hello, capacity: 2).Result)
        using (Room guest = Room.EnterAsync(relay, new RoomRequest { Name = "attic" }).Result)
        {
            Equal($"attic 2 {host.Me}", $"{guest.Name} {guest.Members} {guest.Host}");
            var seen = new List<string>();
            foreach (RoomEvent e in guest.Poll()) seen.Add($"{e.Kind} {e.Member} {Text(e.Data)}");
            Equal($"Welcomed {guest.Me} ,Joined {host.Me} hello", string.Join(",", seen));
            Equal(0, guest.Poll().Count);
            Equal((uint)Dismissal.RoomFull, WhyNot(Awaiting(Room.JoinAsync(relay, "attic"))).Code);
        }
    }

    static Action Awaiting(Task task) => () => task.GetAwaiter().GetResult();
}
