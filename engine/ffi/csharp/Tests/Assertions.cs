// Waiting for events, and comparing them.

using System;
using System.Diagnostics;
using System.IO;
using System.Text;
using System.Threading;
using Drumfire;

static partial class Tests
{
    static readonly TimeSpan Moment = TimeSpan.FromMilliseconds(10);
    static readonly TimeSpan Minute = TimeSpan.FromMinutes(1);
    static readonly byte[] Hello = Encoding.UTF8.GetBytes("hello");

    static void Until(Func<bool> done)
    {
        for (var clock = Stopwatch.StartNew(); !done(); Thread.Sleep(1))
            if (clock.Elapsed > Minute) throw new TimeoutException("it never happened");
    }

    static NetEvent Next(Func<TimeSpan, Frame> poll, EventKind kind)
    {
        for (var clock = Stopwatch.StartNew(); clock.Elapsed < Minute;)
            foreach (NetEvent e in poll(Moment))
                if (e.Kind == kind) return e;
        throw new TimeoutException($"no {kind} came");
    }

    static RoomEvent Next(Room room, RoomEventKind kind)
    {
        for (var clock = Stopwatch.StartNew(); clock.Elapsed < Minute;)
            foreach (RoomEvent e in room.Poll(Moment))
                if (e.Kind == kind) return e;
        throw new TimeoutException($"no {kind} came");
    }

    static T Throws<T>(Action action) where T : Exception
    {
        try
        {
            action();
        }
        catch (T expected)
        {
            return expected;
        }
        throw new InvalidDataException($"no {typeof(T).Name} was thrown");
    }

    static void Equal<T>(T expected, T actual)
    {
        if (!Equals(expected, actual)) throw new InvalidDataException($"expected {expected}, got {actual}");
    }

    static Reason WhyNot(Action connect) => Throws<DrumfireException>(connect).Reason;

    static string Describe(Reason reason) => $"{reason.Cause} {reason.Code} {reason.Text}";

    static string Address(Server server) => $"127.0.0.1:{server.Port}";

    static string Text(Payload data) => Encoding.UTF8.GetString(data.ToArray());
}
