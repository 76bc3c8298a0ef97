// Drives every call of the binding, and so of the C interface, over loopback.
// Arguments: the header, a relay's address, the ticket key that it has, and a beacon's address.

using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Text.RegularExpressions;
using Drumfire;

static partial class Tests
{
    static void Main(string[] arguments)
    {
        string header = File.ReadAllText(arguments[0]), relay = arguments[1], key = arguments[2];
        TheBindingHasAllOfTheHeader(header);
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
        AKeptPlaceOutlastsAFullServer();
        RegionsAreRanked(arguments[3]);
        AConnectOrJoinDoesNotBlockAndCanBeCancelled(relay);
        AnAwaitedConnectKeepsItsFirstEvents();
        AnAwaitedConnectFailsWithItsReason();
        ACancelEndsAnAwaitedConnectOrJoin();
        AnAwaitedJoinKeepsItsFirstEvents(relay);
        SpansAreSentAndLentWithoutGarbage();
        SpansReachMembers(relay);
        APausedPlayerWaitsAndAnAbortIsHeard();
        AShutdownHandsOverTheLastEvents();
        AHostedServerHasSettingsALogMetricsAFleetAndADrain();
        Console.WriteLine($"the C# binding of drumfire {Library.Version} passed");
    }

    static void TheBindingHasAllOfTheHeader(string header)
    {
        header = Regex.Replace(header, "//.*", "");
        Assembly binding = typeof(Client).Assembly;
        IEnumerable<string> imports = binding.GetType("Drumfire.Native").GetMethods()
            .Where(method => method.Name.StartsWith("drumfire_", StringComparison.Ordinal))
            .Select(method => $"{method.Name}/{method.GetParameters().Length}");
        IEnumerable<string> exports = Regex.Matches(header, @"(drumfire_\w+)\(([^)]*)\)").Cast<Match>()
            .Select(it => $"{it.Groups[1]}/{it.Groups[2].Value.Split(',').Count(p => p != "void")}");
        Equal(Sorted(exports), Sorted(imports));

        IEnumerable<string> ours = binding.GetTypes().Where(type => type.IsEnum && type != typeof(SendResult))
            .SelectMany(type => Enum.GetValues(type).Cast<Enum>().Select(it => $"{type.Name}{it}={it:d}"));
        IEnumerable<string> theirs = Regex.Matches(header, @"DRUMFIRE_(\w+) = (\d+)").Cast<Match>()
            .Select(it => $"{it.Groups[1].Value.Replace("_", "")}={it.Groups[2]}");
        Equal(Sorted(theirs), Sorted(ours.Select(name => name.ToUpperInvariant())));
    }
}
