using System;

namespace Drumfire
{
    /// <summary>Settings, channels and keys. What is started from it takes a copy.</summary>
    public sealed class Config : IDisposable
    {
        static readonly Handle Defaults = new Handle(IntPtr.Zero, null);

        readonly Handle handle;

        /// <summary>The defaults.</summary>
        public Config()
        {
            Native.Check(Native.drumfire_config_new(out IntPtr config));
            handle = new Handle(config, Native.drumfire_config_free);
        }

        internal static Handle HandleOf(Config config) => config == null ? Defaults : config.handle;

        /// <summary>Changes one of the settings in docs/reference/settings.md.</summary>
        public Config Set(string key, string value) =>
            Chain(Native.drumfire_config_set(handle, Native.Utf8(key), Native.Utf8(value)));

        /// <summary>Reads each --config file, the DRUMFIRE_ variables and each --set. It skips other arguments.</summary>
        public Config Load(params string[] arguments)
        {
            Native.WithTexts(arguments, pointers =>
                Chain(Native.drumfire_config_load(handle, pointers, Native.Size(pointers.Length))));
            return this;
        }

        /// <summary>Defines a channel, with the same delivery at both ends. Zero gives a default.</summary>
        public Config SetChannel(
            Channel channel, Delivery delivery, sbyte priority = 0, byte weight = 0, uint budget = 0,
            TimeSpan expiry = default(TimeSpan)) =>
            Chain(Native.drumfire_config_set_channel(
                handle, channel, delivery, priority, weight, budget, Native.Milliseconds(expiry)));

        /// <summary>Gives a client up to 512 bytes to send, encrypted, as it joins.</summary>
        public Config SetJoinData(byte[] data) =>
            Chain(Native.drumfire_config_set_join_data(handle, data, Native.Size(data)));

        /// <summary>Has a client join with the ticket that the game's backend sent.</summary>
        public Config SetPass(string pass) =>
            Chain(Native.drumfire_config_set_pass(handle, Native.Utf8(pass)));

        /// <summary>Has a client without a ticket accept only the server with this public key.</summary>
        public Config SetPinnedKey(string key) =>
            Chain(Native.drumfire_config_set_pinned_key(handle, Native.Utf8(key)));

        /// <summary>Gives a server a lasting identity.</summary>
        public Config SetServerKey(string key) =>
            Chain(Native.drumfire_config_set_server_key(handle, Native.Utf8(key)));

        /// <summary>Adds a key whose tickets a server accepts.</summary>
        public Config AddTicketKey(string key) =>
            Chain(Native.drumfire_config_add_ticket_key(handle, Native.Utf8(key)));

        /// <summary>Has a server's game decide who gets in, by answering each Joining.</summary>
        public Config EnableVetting() => Chain(Native.drumfire_config_enable_vetting(handle));

        /// <summary>Frees it.</summary>
        public void Dispose() => handle.Dispose();

        Config Chain(Status status)
        {
            Native.Check(status);
            return this;
        }
    }
}
