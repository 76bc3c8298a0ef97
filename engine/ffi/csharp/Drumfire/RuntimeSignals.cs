using System;
#if NET6_0_OR_GREATER
using System.Runtime.InteropServices;
#endif
using System.Threading;

namespace Drumfire
{
    // When a drained server is freed, the library passes on the signal that began the drain. The program's
    // own handlers should hear of it, but .NET should not end the process for it. Mono leaves it alone anyway.
    internal sealed class RuntimeSignals
    {
        // The runtime handles a signal later, on another thread.
        static readonly TimeSpan HandlerTimeout = TimeSpan.FromSeconds(2);
        static long passedOnUntil;

#if NET6_0_OR_GREATER
        // Never disposed of: the runtime would put back the handler that it found, in place of the library's.
        static readonly Lazy<PosixSignalRegistration[]> Registrations = new Lazy<PosixSignalRegistration[]>(
            () => Array.ConvertAll(
                new[] { PosixSignal.SIGTERM, PosixSignal.SIGINT },
                signal => PosixSignalRegistration.Create(signal, CancelIfPassedOn)));

        static void CancelIfPassedOn(PosixSignalContext context)
        {
            long now = DateTime.UtcNow.Ticks;
            long until = Interlocked.Exchange(ref passedOnUntil, 0);
            if (now < until) context.Cancel = true;
        }
#endif

        public RuntimeSignals(Service services)
        {
#if NET6_0_OR_GREATER
            // The runtime's handler must be there before the library's, to be put back after it.
            if ((services & Service.Signals) != 0) GC.KeepAlive(Registrations.Value);
#endif
        }

        public bool HasDrained { get; set; }

        public void Around(Action free)
        {
            if (HasDrained) Interlocked.Exchange(ref passedOnUntil, long.MaxValue);
            free();
            Interlocked.CompareExchange(ref passedOnUntil, (DateTime.UtcNow + HandlerTimeout).Ticks, long.MaxValue);
        }
    }
}
