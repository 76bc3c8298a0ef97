// Connecting and joining as tasks. Each polls until the first events come, and keeps those for the
// game's first Poll.

using System;
using System.Threading;
using System.Threading.Tasks;

namespace Drumfire
{
    public sealed partial class Client
    {
        /// <summary>Like Connect, without blocking. A cancel ends the attempt and leaves nothing to dispose of.</summary>
        public static async Task<Client> ConnectAsync(
            string address, Config config = null, CancellationToken cancellationToken = default(CancellationToken))
        {
            cancellationToken.ThrowIfCancellationRequested();
            Client client = BeginConnect(address, config);
            await Attempt.Finish(client, wait => client.KeepFirstEvents(address, wait), cancellationToken)
                .ConfigureAwait(false);
            return client;
        }

        bool KeepFirstEvents(string address, TimeSpan wait)
        {
            Frame frame = Poll(wait), events = frame;
            if (!events.MoveNext()) return false;
            if (events.Current.Kind == EventKind.Disconnected) throw Attempt.Failure(address, events.Current.ReadReason());
            kept = frame;
            return true;
        }
    }

    public sealed partial class Room
    {
        /// <summary>Like Join, without blocking. A cancel ends the attempt and leaves nothing to dispose of.</summary>
        public static Task<Room> JoinAsync(
            string address, string name, byte[] profile = null, Config config = null, ushort capacity = 0,
            CancellationToken cancellationToken = default(CancellationToken)) =>
            Welcome(address, () => BeginJoin(address, name, profile, config, capacity), cancellationToken);

        /// <summary>Like JoinAsync, for any request.</summary>
        public static Task<Room> EnterAsync(
            string address, RoomRequest request, Config config = null,
            CancellationToken cancellationToken = default(CancellationToken)) =>
            Welcome(address, () => BeginEnter(address, request, config), cancellationToken);

        static async Task<Room> Welcome(string address, Func<Room> begin, CancellationToken cancellationToken)
        {
            cancellationToken.ThrowIfCancellationRequested();
            Room room = begin();
            await Attempt.Finish(room, wait => room.KeepFirstEvents(address, wait), cancellationToken)
                .ConfigureAwait(false);
            return room;
        }

        bool KeepFirstEvents(string address, TimeSpan wait)
        {
            RoomFrame frame = Poll(wait), events = frame;
            if (!events.MoveNext()) return false;
            if (events.Current.Kind == RoomEventKind.Disconnected)
                throw Attempt.Failure(address, events.Current.ReadReason());
            kept = frame;
            return true;
        }
    }

    internal static class Attempt
    {
        // How long a cancel may go unnoticed. An answer ends the wait at once.
        static readonly TimeSpan Wait = TimeSpan.FromMilliseconds(20);

        // On a thread of its own, so that neither the pool nor whoever cancels waits for the network.
        public static Task Finish(IDisposable connection, Func<TimeSpan, bool> isIn, CancellationToken token) =>
            Task.Factory.StartNew(
                () =>
                {
                    try
                    {
                        while (!isIn(Wait)) token.ThrowIfCancellationRequested();
                        token.ThrowIfCancellationRequested();
                    }
                    catch
                    {
                        connection.Dispose();
                        throw;
                    }
                },
                CancellationToken.None, TaskCreationOptions.LongRunning, TaskScheduler.Default);

        public static DrumfireException Failure(string address, Reason reason) =>
            new DrumfireException(Status.CannotConnect, $"cannot connect to {address}: {reason}", reason);
    }
}
