// Regions, and what a hosted server has around its game.

using System;
using System.Collections.Concurrent;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Runtime.InteropServices;
using System.Text;
using System.Threading;
using Drumfire;

static partial class Tests
{
    static void RegionsAreRanked(string beacon)
    {
        using (var silent = new UdpClient(new IPEndPoint(IPAddress.Loopback, 0)))
        {
            string dead = silent.Client.LocalEndPoint.ToString();
            RegionPing[] ranking = Library.PingRegions(dead, beacon);
            Equal($"{beacon} True ", $"{ranking[0].Address} {ranking[0].Latency > TimeSpan.Zero} {ranking[0].Failure}");
            Equal($"{dead} False 1", $"{ranking[1].Address} {ranking[1].Latency.HasValue} {ranking[1].Loss}");
            Equal("timed out", ranking[1].Failure.Split(':')[0]);
        }
        Equal(Status.InvalidArgument, Throws<DrumfireException>(() => Library.PingRegions()).Status);
    }

    static void AHostedServerHasSettingsALogMetricsAFleetAndADrain()
    {
        var sidecar = new TcpListener(IPAddress.Loopback, 0);
        var requests = new ConcurrentQueue<string>();
        sidecar.Start();
        new Thread(() => AnswerAsAgones(sidecar, requests)) { IsBackground = true }.Start();
        // .NET keeps the variables that it sets to itself.
        byte[] port = Encoding.ASCII.GetBytes($"{((IPEndPoint)sidecar.LocalEndpoint).Port}\0");
        Equal(0, setenv(Encoding.ASCII.GetBytes("AGONES_SDK_HTTP_PORT\0"), port, 1));
        Func<string, bool> wasAsked = start => requests.Any(request => request.StartsWith(start, StringComparison.Ordinal));
#if NET6_0_OR_GREATER
        int stopsAsked = 0;
        using var ownHandler = PosixSignalRegistration.Create(PosixSignal.SIGTERM, signal =>
        {
            signal.Cancel = true;
            Interlocked.Increment(ref stopsAsked);
        });
#endif
        using (Config config = new Config().Set("serve.listen", "127.0.0.1:0").Set("metrics.listen", "0"))
        {
            string mistake = Throws<DrumfireException>(() => config.Load("--set", "threads.shard=2")).Message;
            Equal(true, mistake.Contains("did you mean threads.shards?"));
            string socket = Path.Combine(Path.GetDirectoryName(typeof(Tests).Assembly.Location), "hosted.sock");
            Library.StartLog(config.Load("-batchmode", "--set", "limits.max_players=7", $"--set=admin.socket={socket}"));
            using (Server server = Server.Host(config))
            using (Client client = Client.Connect(Address(server)))
            {
                Until(() => (Library.ReadLog() ?? "").Contains("listening"));
                Equal(true, File.Exists(socket));
                string metrics = Get(server.MetricsPort, "/metrics");
                Equal(true, metrics.Contains("drumfire_max_players 7"));
                Until(() => !server.IsOver() && wasAsked("POST /ready"));
                Equal(0, raise(15));
                // Time for a runtime that would end the process to do so.
                Thread.Sleep(300);
                Equal(false, server.IsOver());
                Equal((uint)Refusal.Draining, WhyNot(() => Client.Connect(Address(server))).Code);
                client.Close();
                Until(() => server.Poll().Count >= 0 && server.IsOver());
#if NET6_0_OR_GREATER
                Equal(0, Volatile.Read(ref stopsAsked));
#endif
            }
        }
#if NET6_0_OR_GREATER
        Until(() => Volatile.Read(ref stopsAsked) == 1);
        Equal(0, raise(15));
        Until(() => Volatile.Read(ref stopsAsked) == 2);
#endif
        Equal(true, wasAsked("POST /shutdown"));
    }

    [DllImport("libc")]
    static extern int raise(int signal);

    [DllImport("libc")]
    static extern int setenv(byte[] name, byte[] value, int overwrite);

    static string Get(int port, string path)
    {
        using (var peer = new TcpClient("127.0.0.1", port))
        using (var reader = new StreamReader(peer.GetStream()))
        {
            byte[] request = Encoding.ASCII.GetBytes($"GET {path} HTTP/1.0\r\n\r\n");
            peer.GetStream().Write(request, 0, request.Length);
            return reader.ReadToEnd();
        }
    }

    static void AnswerAsAgones(TcpListener sidecar, ConcurrentQueue<string> requests)
    {
        while (true)
            using (TcpClient peer = sidecar.AcceptTcpClient())
            using (var reader = new StreamReader(peer.GetStream()))
            {
                requests.Enqueue(reader.ReadLine() ?? "");
                byte[] reply = Encoding.ASCII.GetBytes("HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}");
                peer.GetStream().Write(reply, 0, reply.Length);
                reader.ReadToEnd();
            }
    }
}
