using System;
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;

namespace Drumfire
{
    /// <summary>A server that runs game `rooms` in this process. Step does all its work.</summary>
    public sealed unsafe class Relay : IDisposable
    {
        // Ahead-of-time compilers can call back only a static method, marked by an attribute of this name.
        [AttributeUsage(AttributeTargets.Method)]
        sealed class MonoPInvokeCallbackAttribute : Attribute
        {
            public MonoPInvokeCallbackAttribute(Type type) { }
        }

        sealed class Hooks
        {
            public Func<Vetting, bool> Vet;
            public ExceptionDispatchInfo Thrown;
        }

        delegate Status Start(Native.Hook hook, IntPtr context, out IntPtr relay);

        static readonly Native.Hook Callback = Ask;

        readonly Handle handle;
        readonly Hooks hooks;
        readonly RuntimeSignals signals;

        /// <summary>
        /// Binds as a Server does. `vet` is asked about each join, message and write, inside Step and
        /// Dispose, and returns whether to allow it. It must not call the relay. If it throws, that is a
        /// refusal, and Step throws the same.
        /// </summary>
        public Relay(string address, Config config = null, Func<Vetting, bool> vet = null)
            : this(Bind(Native.Utf8(address), Config.HandleOf(config)), vet, new RuntimeSignals(0))
        {
        }

        Relay(Start start, Func<Vetting, bool> vet, RuntimeSignals signals)
        {
            this.signals = signals;
            hooks = new Hooks { Vet = vet };
            GCHandle context = GCHandle.Alloc(hooks, GCHandleType.Weak);
            IntPtr relay;
            try
            {
                Native.Check(start(vet == null ? null : Callback, (IntPtr)context, out relay));
            }
            catch
            {
                context.Free();
                throw;
            }
            handle = new Handle(relay, pointer =>
            {
                signals.Around(() => Native.drumfire_relay_free(pointer));
                context.Free();
            });
            NativeServerInfo info;
            Native.Check(Native.drumfire_relay_info(handle, &info));
            Port = (int)info.Port;
            PublicKey = Native.Text(info.PublicKey);
        }

        /// <summary>
        /// Starts a relay as Server.Host starts a server. Its metrics and its admin socket also show the
        /// rooms. Ask IsOver after each Step.
        /// </summary>
        public static Relay Host(Config config = null, Service services = Service.All, Func<Vetting, bool> vet = null)
        {
            Start start = (Native.Hook hook, IntPtr context, out IntPtr relay) =>
                Native.drumfire_relay_host(Config.HandleOf(config), services, hook, context, out relay);
            return new Relay(start, vet, new RuntimeSignals(services));
        }

        /// <summary>The port of /metrics, /healthz and /readyz, or 0 if they are not served.</summary>
        public int MetricsPort
        {
            get
            {
                Native.Check(Native.drumfire_relay_metrics_port(handle, out uint port));
                return (int)port;
            }
        }

        /// <summary>The port, also when it was left to the system.</summary>
        public int Port { get; }

        /// <summary>The key that clients can pin.</summary>
        public string PublicKey { get; }

        /// <summary>Does the relay's work. Call it once a tick, or with a timeout on a thread of its own.</summary>
        public void Step(TimeSpan timeout = default(TimeSpan))
        {
            Native.Check(Native.drumfire_relay_step(handle, Native.Milliseconds(timeout)));
            ExceptionDispatchInfo thrown = hooks.Thrown;
            hooks.Thrown = null;
            thrown?.Throw();
        }

        /// <summary>After Host: acts on signals and the fleet, and says whether a drain has begun and is over.</summary>
        public bool IsOver()
        {
            Native.Check(Native.drumfire_relay_is_over(handle, out byte over));
            signals.HasDrained = over != 0;
            return over != 0;
        }

        /// <summary>Sends the text to every member.</summary>
        public void Announce(string text) => Native.Check(Native.drumfire_relay_announce(handle, Native.Utf8(text)));

        /// <summary>Passes on what the relay holds, and closes every member.</summary>
        public void Dispose()
        {
            handle.Dispose();
            GC.KeepAlive(hooks);
        }

        static Start Bind(byte[] address, Handle config) => (Native.Hook hook, IntPtr context, out IntPtr relay) =>
            Native.drumfire_relay_bind(address, config, hook, context, out relay);

        [MonoPInvokeCallback(typeof(Native.Hook))]
        static byte Ask(IntPtr context, NativeVetting* vetting)
        {
            // It is gone only if a relay that nobody disposed of is being finalized.
            var hooks = (Hooks)((GCHandle)context).Target;
            try
            {
                return (byte)(hooks != null && hooks.Vet(new Vetting(vetting)) ? 1 : 0);
            }
            catch (Exception thrown)
            {
                hooks.Thrown = hooks.Thrown ?? ExceptionDispatchInfo.Capture(thrown);
                return 0;
            }
        }
    }

    /// <summary>A copy of what a relay's hook is asked about.</summary>
    public sealed unsafe class Vetting
    {
        internal Vetting(NativeVetting* native)
        {
            Kind = native->Kind;
            Room = Native.Text(native->Room);
            Member = native->Member;
            Account = native->HasAccount != 0 ? native->Account : (ulong?)null;
            Channel = native->Channel;
            Key = native->Key;
            Name = Native.Text(native->Name);
            Scope = native->ForRoom != 0 ? (Scope)native->Channel : Scope.Me;
            Data = Native.Copy(native->Data, native->Size);
        }

        /// <summary>What it is. Allow kinds that you do not know.</summary>
        public VettingKind Kind { get; }

        /// <summary>The room's name, which is empty for the lobby.</summary>
        public string Room { get; }

        /// <summary>The sender; 0 for a Join.</summary>
        public uint Member { get; }

        /// <summary>The player's account, if they came with a ticket.</summary>
        public ulong? Account { get; }

        /// <summary>A Message's channel.</summary>
        public Channel Channel { get; }

        /// <summary>The key of a Message or of a Retained one.</summary>
        public uint Key { get; }

        /// <summary>A Property's name.</summary>
        public string Name { get; }

        /// <summary>Whose state a write is of.</summary>
        public Scope Scope { get; }

        /// <summary>The profile, the message or the value.</summary>
        public byte[] Data { get; }
    }
}
