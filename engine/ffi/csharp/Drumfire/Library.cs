// The calls that need no handle.

using System;
using System.Runtime.InteropServices;

namespace Drumfire
{
    /// <summary>The library's version, region ping, and tickets.</summary>
    public static unsafe class Library
    {
        /// <summary>The native library's version, such as "0.1.0".</summary>
        public static string Version => Native.Text(Native.drumfire_version());

        /// <summary>
        /// Pings the beacon at each "HOST[:PORT]" and returns them best first, the unreachable last.
        /// It blocks for ten round trips to the farthest; in a game, call it in Task.Run.
        /// </summary>
        public static RegionPing[] PingRegions(params string[] addresses)
        {
            byte[][] texts = Array.ConvertAll(addresses, Native.Utf8);
            GCHandle[] pins = Array.ConvertAll(texts, text => GCHandle.Alloc(text, GCHandleType.Pinned));
            try
            {
                IntPtr[] pointers = Array.ConvertAll(pins, pin => pin.AddrOfPinnedObject());
                var ranking = new RegionPing[addresses.Length];
                fixed (NativePing* results = new NativePing[addresses.Length])
                {
                    Native.Check(Native.drumfire_ping(pointers, Native.Size(pointers.Length), results));
                    for (int i = 0; i < ranking.Length; i++)
                        ranking[i] = new RegionPing(addresses[results[i].Index], &results[i]);
                }
                return ranking;
            }
            finally
            {
                Array.ForEach(pins, pin => pin.Free());
            }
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
