// What a player asks of the relay, and copies of what it answers.

using System;
using System.Collections.Generic;

namespace Drumfire
{
    /// <summary>Asks for a slot. All but Mode, Name and Profile describe the room if this creates it.</summary>
    public sealed class RoomRequest
    {
        /// <summary>Which room it leads to.</summary>
        public RoomMode Mode { get; set; }

        /// <summary>The room's name, the join code or the secret, as the mode says.</summary>
        public string Name { get; set; } = "";

        /// <summary>Up to 255 bytes that every member is shown.</summary>
        public byte[] Profile { get; set; }

        /// <summary>The most members, or 0 for the server's limit.</summary>
        public ushort Capacity { get; set; }

        /// <summary>Whether the room is on the public list.</summary>
        public bool Listed { get; set; }

        /// <summary>Up to eight, of up to 64 bytes, that the list shows and a quick join matches.</summary>
        public Dictionary<string, byte[]> Properties { get; } = new Dictionary<string, byte[]>();

        /// <summary>How long the room holds the slot of a member who lost their connection.</summary>
        public TimeSpan Hold { get; set; }

        /// <summary>How long the room outlives its last member.</summary>
        public TimeSpan Linger { get; set; }
    }

    /// <summary>Names a property, if made from a string, or a retained message, if from a number.</summary>
    public struct StateKey
    {
        /// <summary>The property's name, or null for a retained message.</summary>
        public string Name { get; private set; }

        /// <summary>The retained message's number.</summary>
        public uint Retained { get; private set; }

        internal byte[] NativeName => Name == null ? null : Native.Utf8(Name);

        /// <summary>A property.</summary>
        public static implicit operator StateKey(string name) =>
            new StateKey { Name = name ?? throw new ArgumentNullException(nameof(name)) };

        /// <summary>A retained message.</summary>
        public static implicit operator StateKey(uint retained) => new StateKey { Retained = retained };
    }

    /// <summary>A copy of a property or a retained message.</summary>
    public sealed class RoomEntry
    {
        /// <summary>The member whom it leaves with, 0 for the room, or Room.HostOwner.</summary>
        public uint Owner { get; internal set; }

        /// <summary>Which it is.</summary>
        public StateKey Key { get; internal set; }

        /// <summary>Its bytes, or null if it was removed.</summary>
        public byte[] Value { get; internal set; }

        /// <summary>Who wrote it.</summary>
        public uint By { get; internal set; }

        /// <summary>What a compare-and-set expects.</summary>
        public ulong Version { get; internal set; }
    }

    /// <summary>Part of the list of public rooms, oldest first.</summary>
    public sealed class RoomPage
    {
        /// <summary>The rooms. Under a narrow filter there may be none although more pages follow.</summary>
        public List<Listing> Rooms { get; } = new List<Listing>();

        /// <summary>The `after` of the next page, or null on the last.</summary>
        public ulong? Next { get; internal set; }
    }

    /// <summary>A room on the list. Its name and properties are other players' unchecked bytes.</summary>
    public sealed unsafe class Listing
    {
        internal Listing(NativeListing* native)
        {
            Name = Native.Text(native->Name);
            Capacity = (int)native->Capacity;
            FreePlaces = (int)native->FreePlaces;
            Locked = native->Locked != 0;
            for (int i = 0; i < (int)native->PropertyCount; i++)
            {
                NativeProperty property = native->Properties[i];
                Properties[Native.Text((byte*)property.Name)] = Native.Copy(property.Value, property.Size);
            }
        }

        /// <summary>The name to join it by.</summary>
        public string Name { get; }

        /// <summary>The most members that it takes.</summary>
        public int Capacity { get; }

        /// <summary>The slots that nobody has.</summary>
        public int FreePlaces { get; }

        /// <summary>Whether its host has locked it.</summary>
        public bool Locked { get; }

        /// <summary>Its listed properties.</summary>
        public Dictionary<string, byte[]> Properties { get; } = new Dictionary<string, byte[]>();
    }
}
