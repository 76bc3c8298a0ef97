// The calls that need no handle.

using System;

namespace Drumfire
{
    /// <summary>The library's version and log, region ping, and tickets.</summary>
    public static unsafe class Library
    {
        /// <summary>The native library's version, such as "0.3.0".</summary>
        public static string Version => Native.Text(Native.drumfire_version());

        /// <summary>
        /// Pings the beacon at each "HOST[:PORT]" and returns them best first, the unreachable last.
        /// It blocks for ten round trips to the farthest; in a game, call it in Task.Run.
        /// </summary>
        public static RegionPing[] PingRegions(params string[] addresses)
        {
            var ranking = new RegionPing[addresses.Length];
            Native.WithTexts(addresses, pointers =>
            {
                fixed (NativePing* results = new NativePing[addresses.Length])
                {
                    Native.Check(Native.drumfire_ping(pointers, Native.Size(pointers.Length), results));
                    for (int i = 0; i < ranking.Length; i++)
                        ranking[i] = new RegionPing(addresses[results[i].Index], &results[i]);
                }
            });
            return ranking;
        }

        /// <summary>Starts the log at "log.level": on stderr, or for ReadLog. Only the first call counts.</summary>
        public static void StartLog(Config config = null, bool toStderr = false) =>
            Native.Check(Native.drumfire_log_start(Config.HandleOf(config), (byte)(toStderr ? 1 : 0)));

        /// <summary>The oldest line of the log that is waiting, or null.</summary>
        public static string ReadLog()
        {
            NativeLogLine line;
            Native.Check(Native.drumfire_log_read(&line));
            return line.Text[0] == 0 ? null : Native.Text(line.Text);
        }

        /// <summary>Seals a ticket for Config.SetPass. For backends only: never ship the key to players.</summary>
        public static string MintTicket(
            string ticketKey, ulong account, string audience, TimeSpan lifetime, string room = "",
            byte[] data = null)
        {
            NativePass pass;
            Native.Check(Native.drumfire_ticket_mint(
                Native.Utf8(ticketKey), account, Native.Utf8(audience), checked((uint)lifetime.TotalSeconds),
                Native.Utf8(room), data, Native.Size(data), &pass));
            return Native.Text(pass.Text);
        }
    }

    /// <summary>What a ping found out about one region.</summary>
    public sealed class RegionPing
    {
        internal unsafe RegionPing(string address, NativePing* native)
        {
            Address = address;
            Latency = native->Reachable != 0 ? Native.Time(native->LatencyUs) : (TimeSpan?)null;
            Jitter = Native.Time(native->JitterUs);
            Loss = native->Loss;
            Failure = Native.Text(native->Failure);
        }

        /// <summary>The address, as it was given.</summary>
        public string Address { get; }

        /// <summary>The mean round trip, or null if the region is unreachable.</summary>
        public TimeSpan? Latency { get; }

        /// <summary>The mean difference between one round trip and the next.</summary>
        public TimeSpan Jitter { get; }

        /// <summary>The share of pings without an answer in time, from 0 to 1.</summary>
        public float Loss { get; }

        /// <summary>Why it is unreachable, or else empty.</summary>
        public string Failure { get; }
    }
}
