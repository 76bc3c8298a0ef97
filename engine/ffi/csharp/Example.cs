// Joins an echo server, sends a short, a fragmented and a long message, and checks what comes back.
// Tick is what a MonoBehaviour would do in Update.
//
//     drumfire serve --game echo &
//     mono Example.exe 127.0.0.1:7777

using System;
using System.Collections.Generic;
using System.Threading;
using System.Threading.Tasks;
using Drumfire;

static class Example
{
    static readonly byte[] Sent = new byte[200000];
    static readonly byte[] Received = new byte[Sent.Length];
    static readonly Dictionary<Channel, int> Awaited = new Dictionary<Channel, int>
    {
        [Channel.Reliable] = 20, [Channel.Sequenced] = 5000, [Channel.Ordered] = Sent.Length,
    };

    static int Main(string[] arguments)
    {
        if (arguments.Length != 1)
        {
            Console.Error.WriteLine("usage: Example.exe HOST:PORT");
            return 2;
        }
        new Random(1).NextBytes(Sent);
        try
        {
            Play(arguments[0]).GetAwaiter().GetResult();
            return 0;
        }
        catch (Exception failure) when (failure is DrumfireException || failure is InvalidOperationException)
        {
            Console.Error.WriteLine($"error: {failure.Message}");
            return 1;
        }
    }

    static async Task Play(string address)
    {
        using (Client client = await Client.ConnectAsync(address))
        {
            client.Send(Channel.Reliable, Sent, 0, Awaited[Channel.Reliable]);
            client.Send(Channel.Ordered, Sent, 0, Awaited[Channel.Ordered]);
            for (int ticks = 0; Awaited.Count > 0; ticks++)
            {
                if (ticks == 1800) throw new InvalidOperationException("the server did not echo everything");
                Tick(client);
                Thread.Sleep(33);
            }
            Console.WriteLine($"round trip {client.GetLink()?.Rtt.TotalMilliseconds} ms");
            client.Close(0, "done");
        }
    }

    static void Tick(Client client)
    {
        foreach (NetEvent e in client.Poll())
        {
            switch (e.Kind)
            {
                case EventKind.Connected:
                    Console.WriteLine($"connected to {e.ReadJoin().Address}");
                    break;
                case EventKind.Message:
                    e.Data.CopyTo(Received);
                    Compare(e.Channel, e.Data.Length);
                    break;
                case EventKind.Disconnected:
                    throw new InvalidOperationException(e.ReadReason().ToString());
            }
        }
        // An unreliable message can be lost, so it goes again on each tick, as a game's state would.
        if (Awaited.TryGetValue(Channel.Sequenced, out int size)) client.Send(Channel.Sequenced, Sent, 0, size);
        client.Flush();
    }

    static void Compare(Channel channel, int length)
    {
        if (!Awaited.TryGetValue(channel, out int size)) return;
        bool same = length == size;
        for (int i = 0; same && i < length; i++) same = Received[i] == Sent[i];
        if (!same) throw new InvalidOperationException("an echo differs from what was sent");
        Console.WriteLine($"{channel} echoed {length} bytes");
        Awaited.Remove(channel);
    }
}
