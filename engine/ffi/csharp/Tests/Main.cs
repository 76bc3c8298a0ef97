// Drives every call of the binding, and so of the C interface, over loopback.
// Arguments: a relay's address, the ticket key that it has, and a beacon's address.

using System;
using Drumfire;

static partial class Tests
{
    static void Main(string[] arguments)
    {
        string relay = arguments[0], key = arguments[1];
        ATicketIsVettedSpentAndShown(key);
        KeysArePinnedAndGamesMustMatch();
        AFullPlayerIsNamedAndBecomesWritable();
        StaleEventsAndBadArgumentsThrow();
        ATickMakesNoGarbage();
        MembersMeetInARoom(relay, key);
        ARoomIsFoundSharedAndReturnedTo(relay);
        TheHostHasStateOfItsOwnAndChangesTheListing(relay);
        AnEmbeddedRelayAsksItsHook();
        AHostedRelayShowsItsRooms();
        AKeptSlotOutlastsAFullServer();
        RegionsAreRanked(arguments[2]);
        AConnectOrJoinDoesNotBlockAndCanBeCancelled(relay);
        AnAwaitedConnectKeepsItsFirstEvents();
        AnAwaitedConnectFailsWithItsReason();
        ACancelEndsAnAwaitedConnectOrJoin();
        AnAwaitedJoinKeepsItsFirstEvents(relay);
        SpansAreSentAndLentWithoutGarbage();
        SpansReachMembers(relay);
        APausedPlayerWaitsAndAnAbortIsHeard();
        ALargeMessageIsWatchedAndCancelledAtBothEnds();
        AShutdownHandsOverTheLastEvents();
        AHostedServerHasSettingsALogMetricsAFleetAndADrain();
        Console.WriteLine($"the C# binding of drumfire {Library.Version} passed");
    }
}
