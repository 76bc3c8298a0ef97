// Converts arguments and results for the C functions, which Header.g.cs imports into this class.

using System;
using System.Runtime.InteropServices;
using System.Text;

namespace Drumfire
{
    internal static unsafe partial class Native
    {
#if UNITY_IOS && !UNITY_EDITOR
        const string Library = "__Internal";
#else
        const string Library = "drumfire_ffi";
#endif

        public static void Check(Status status)
        {
            if (status != Status.Ok) throw new DrumfireException(status, LastError(), null);
        }

        public static void CheckConnect(Status status, NativeReason* whyNot)
        {
            if (status == Status.CannotConnect)
                throw new DrumfireException(status, LastError(), new Reason(whyNot));
            Check(status);
        }

        // A full channel and a player who has gone are part of a game, and an exception is garbage.
        public static SendResult CheckSend(Status status)
        {
            if (status == Status.Full) return SendResult.Full;
            if (status == Status.NotConnected) return SendResult.NotConnected;
            Check(status);
            return SendResult.Queued;
        }

        public static bool CheckConnected(Status status) => CheckSend(status) == SendResult.Queued;

        public static UIntPtr Size(int count) =>
            count >= 0 ? (UIntPtr)count : throw new ArgumentOutOfRangeException(nameof(count));

        public static UIntPtr Size(byte[] data) => Size(data == null ? 0 : data.Length);

        public static void CheckRange<T>(T[] array, int offset, int count)
        {
            if (array == null) throw new ArgumentNullException(nameof(array));
            if (offset < 0 || count < 0 || count > array.Length - offset)
                throw new ArgumentOutOfRangeException(nameof(count));
        }

        public static uint Milliseconds(TimeSpan time) => checked((uint)time.TotalMilliseconds);

        public static uint Microseconds(TimeSpan time) => checked((uint)(time.Ticks / 10));

        public static TimeSpan Time(ulong microseconds) => TimeSpan.FromTicks((long)microseconds * 10);

        public static byte[] Utf8(string text)
        {
            if (text == null) throw new ArgumentNullException(nameof(text));
            if (text.IndexOf('\0') >= 0) throw new ArgumentException("holds U+0000", nameof(text));
            return Encoding.UTF8.GetBytes(text + "\0");
        }

        // Pins each text for the length of the call.
        public static void WithTexts(string[] texts, Action<IntPtr[]> call)
        {
            GCHandle[] pins = Array.ConvertAll(
                Array.ConvertAll(texts, Utf8), text => GCHandle.Alloc(text, GCHandleType.Pinned));
            try
            {
                call(Array.ConvertAll(pins, pin => pin.AddrOfPinnedObject()));
            }
            finally
            {
                Array.ForEach(pins, pin => pin.Free());
            }
        }

        public static string Text(byte* text)
        {
            int length = 0;
            while (text[length] != 0) length++;
            return Encoding.UTF8.GetString(text, length);
        }

        public static byte[] Copy(IntPtr data, UIntPtr size)
        {
            var copy = new byte[(int)size];
            if (copy.Length > 0) Marshal.Copy(data, copy, 0, copy.Length);
            return copy;
        }

        static string LastError() => Text(drumfire_last_error());
    }
}
