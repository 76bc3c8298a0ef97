using System;
#if NET6_0_OR_GREATER
using System.Runtime.InteropServices;
using System.Threading;
#endif

namespace Drumfire
{
    // .NET ends the process at SIGTERM or SIGINT, which would cut a drain short. While a hosted server
    // handles those, the runtime is told to let them pass. Mono leaves them alone anyway.
    internal static class RuntimeSignals
    {
#if NET6_0_OR_GREATER
        static int servers;

        // Never disposed of: the runtime would put back the handler that it found, in place of the library's.
        static readonly Lazy<PosixSignalRegistration[]> Registrations = new Lazy<PosixSignalRegistration[]>(
            () => Array.ConvertAll(
                new[] { PosixSignal.SIGTERM, PosixSignal.SIGINT },
                signal => PosixSignalRegistration.Create(signal, it => it.Cancel |= Volatile.Read(ref servers) > 0)));

        // Call it before the library installs its handlers. Returns what undoes it.
        public static Action Suspend()
        {
            GC.KeepAlive(Registrations.Value);
            Interlocked.Increment(ref servers);
            return () => Interlocked.Decrement(ref servers);
        }
#else
        public static Action Suspend() => null;
#endif
    }
}
