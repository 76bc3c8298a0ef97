// Rooms, on a relay in another process and on one in this.

using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading.Tasks;
using Drumfire;

static partial class Tests
{
    static void MembersMeetInARoom(string relay, string key)
    {
        using (Config ticketed = new Config().SetPass(Library.MintTicket(key, 7, "", Minute)))
        using (Room host = Room.Join(relay, "café", capacity: 2), guest = Room.Join(relay, "café", Hello, ticketed))
        {
            Equal((uint)Dismissal.RoomFull, WhyNot(() => Room.Join(relay, "café")).Code);
            RoomEvent joined = Next(host, RoomEventKind.Joined);
            Equal($"{guest.Me} 7 hello", $"{joined.Member} {joined.Account} {Text(joined.Data)}");
            Equal($"café 2 2 {host.Me}", $"{guest.Name} {guest.Members} {guest.Capacity} {guest.Host}");

            Equal(SendResult.NotConnected, host.Send(99, Channel.Latest, Hello, 0, 5));
            host.Send(guest.Me, Channel.Latest, Hello, 0, 5, key: 65535);
            host.Flush();
            RoomEvent e = Next(guest, RoomEventKind.Message);
            Equal($"{host.Me} Latest 65535 True hello", $"{e.Member} {e.Channel} {e.Key} {e.Direct} {Text(e.Data)}");
            Equal(true, guest.GetLink().HasValue);

            host.Leave();
            Equal(Cause.Closed, Next(host, RoomEventKind.Disconnected).ReadReason().Cause);
            RoomEvent left = Next(guest, RoomEventKind.Left);
            Equal($"{host.Me} Quit False", $"{left.Member} {left.Departure} {left.Account.HasValue}");
            Equal(guest.Me, guest.Host);
        }
    }

    static Denial Answer(Room room, uint? command)
    {
        room.Flush();
        RoomEvent answer = Next(room, RoomEventKind.Answered);
        Equal(command.Value, answer.Command);
        return answer.Denial;
    }

    static void ARoomIsFoundSharedAndReturnedTo(string relay)
    {
        var quick = new RoomRequest { Mode = RoomMode.Quick, Capacity = 3, Hold = Minute, Properties = { ["é"] = Hello } };
        using (Room host = Room.Enter(relay, quick), guest = Room.Enter(relay, quick))
        {
            guest.List(quick.Properties, onlyOpen: true);
            guest.Flush();
            RoomPage page = Next(guest, RoomEventKind.Listed).ReadPage();
            Listing found = page.Rooms.Single();
            Equal($"{host.Name} 3 1 5 ", $"{found.Name} {found.Capacity} {found.FreePlaces} {found.Properties["é"].Length} {page.Next}");

            Equal(Denial.None, Answer(host, host.Set(Scope.Me, 70000u, Hello, expected: 0)));
            RoomEntry entry = Next(guest, RoomEventKind.Changed).ReadEntry();
            Equal($"{host.Me} 70000  2", $"{entry.Owner} {entry.Key.Retained} {entry.Key.Name} {entry.Version}");
            Equal(Denial.Conflict, Answer(host, host.Remove(Scope.Me, 70000u, expected: 1)));
            Equal(Denial.NotHost, Answer(guest, guest.Command(RoomCommand.Lock, 1)));
            Equal(Denial.None, Answer(guest, guest.Command(RoomCommand.Subscribe, 9)));
            host.SendToGroup(9, Channel.Ordered, Hello, 0, 5);
            host.Flush();
            Equal((byte?)9, Next(guest, RoomEventKind.Message).Group);
            guest.SendToHost(Channel.Ordered, Hello, 0, 2);
            guest.Flush();
            Equal("he", Text(Next(host, RoomEventKind.Message).Data));
            guest.SendMany(new[] { host.Me, 99u }, 2, Channel.Ordered, Hello, 1, 2);
            guest.Flush();
            Equal("el", Text(Next(host, RoomEventKind.Message).Data));

            Equal(Denial.None, Answer(host, host.Command(RoomCommand.Lock, 1)));
            using (Room back = Room.Enter(relay, new RoomRequest { Mode = RoomMode.Returning, Name = guest.Secret }))
            {
                Equal(guest.Me, Next(host, RoomEventKind.Back).Member);
                Equal("True 5 True", $"{back.Locked} {back.Get(host.Me, 70000u).Value.Length} {back.Get(0, "none") == null}");
                Equal((uint)Dismissal.Replaced, Next(guest, RoomEventKind.Disconnected).ReadReason().Code);
            }
        }
        using (Room host = Room.Enter(relay, new RoomRequest { Mode = RoomMode.Private }))
        using (Room guest = Room.BeginEnter(relay, new RoomRequest { Mode = RoomMode.ByCode, Name = host.Code }))
        {
            Equal(Next(guest, RoomEventKind.Welcomed).Member, Next(host, RoomEventKind.Joined).Member);
            guest.Leave();
            Equal(false, Next(guest, RoomEventKind.Disconnected).DataLeft);
        }
    }

    static void TheHostHasStateOfItsOwnAndChangesTheListing(string relay)
    {
        using (Room host = Room.Join(relay, "reign"), guest = Room.Join(relay, "reign"))
        {
            Equal(Denial.NotHost, Answer(guest, guest.Set(Scope.Host, "turn", Hello)));
            Equal(Denial.None, Answer(host, host.Set(Scope.Host, "turn", Hello)));
            Equal(Room.HostOwner, Next(guest, RoomEventKind.Changed).ReadEntry().Owner);
            Equal(Denial.None, Answer(host, host.Command(RoomCommand.SetCapacity, 5)));
            Next(guest, RoomEventKind.Reconfigured);
            Equal(Denial.None, Answer(host, host.SetListedProperty("mode", Hello)));
            Equal(Denial.None, Answer(host, host.Command(RoomCommand.SetListed, 1)));
            guest.List(new Dictionary<string, byte[]> { ["mode"] = Hello });
            guest.Flush();
            Equal("reign", Next(guest, RoomEventKind.Listed).ReadPage().Rooms.Single().Name);
            Equal("5 True", $"{guest.Capacity} {guest.Listed}");
            Equal(Denial.None, Answer(host, host.RemoveListedProperty("mode")));
            Equal(true, host.Get(0, "mode") == null);

            host.Command(RoomCommand.SetCapacity, 65);
            host.Flush();
            RoomEvent denied = Next(host, RoomEventKind.Answered);
            Equal("OverLimit Capacity True", $"{denied.Denial} {denied.Limit} {Text(denied.Data).Contains("rooms.capacity")}");
            host.Leave();
            Next(guest, RoomEventKind.Left);
            Equal(5, guest.Get(Room.HostOwner, "turn").Value.Length);
        }
    }

    static void AHostedRelayShowsItsRooms()
    {
        using (Config config = new Config().Set("serve.listen", "127.0.0.1:0").Set("metrics.listen", "127.0.0.1:0"))
        using (Relay relay = Relay.Host(config, Service.Metrics))
        {
            Task<Room> join = Task.Run(() => Room.Join($"127.0.0.1:{relay.Port}", "den"));
            while (!join.IsCompleted) relay.Step(Moment);
            using (join.Result)
            {
                Equal(false, relay.IsOver());
                Equal(true, Get(relay.MetricsPort, "/metrics").Contains("\ndrumfire_room_members 1\n"));
            }
        }
    }

    static void AKeptSlotOutlastsAFullServer()
    {
        using (Config config = new Config().Set("limits.max_players", "1").EnableVetting())
        using (var server = new Server("127.0.0.1:0", config))
        {
            string address = $"127.0.0.1:{server.Port}";
            ulong place;
            using (Client first = Client.BeginConnect(address))
            {
                place = Next(server.Poll, EventKind.Joining).Player;
                Equal(true, server.KeepSlot(place));
            }
            Equal(place, Next(server.Poll, EventKind.JoinFailed).Player);
            using (Client back = Client.BeginConnect(address))
            {
                NetEvent joining = Next(server.Poll, EventKind.Joining);
                Equal((uint)Refusal.Full, joining.ReadReason().Code);
                Equal(false, server.KeepSlot(joining.Player));
                server.AcceptInto(joining.Player, place);
                server.Flush();
                Next(back.Poll, EventKind.Connected);
                server.ReleaseSlot(place);
            }
        }
    }

    static void AnEmbeddedRelayAsksItsHook()
    {
        var seen = new List<string>();
        Func<Vetting, bool> vet = vetting =>
        {
            seen.Add($"{vetting.Kind} {vetting.Room} {vetting.Member} {vetting.Name} {vetting.Data.Length}");
            return vetting.Room != "closed";
        };
        using (var relay = new Relay("127.0.0.1:0", vet: vet))
        {
            string address = $"127.0.0.1:{relay.Port}";
            Task play = Task.Run(() =>
            {
                Equal((uint)Dismissal.Refused, WhyNot(() => Room.Join(address, "closed")).Code);
                using (Room room = Room.Join(address, "open", Hello))
                {
                    room.Send(Room.Others, Channel.Ordered, Hello, 0, 1);
                    Equal(Denial.None, Answer(room, room.Set(Scope.Room, "map", Hello)));
                    Equal("soon", Text(Next(room, RoomEventKind.Announcement).Data));
                }
            });
            while (!play.IsCompleted)
            {
                relay.Step(Moment);
                if (seen.Count == 4) relay.Announce("soon");
            }
            play.Wait();
            Equal("Join closed 0  0,Join open 0  5,Message open 1  1,Property open 1 map 5", string.Join(",", seen));
        }
    }
}
