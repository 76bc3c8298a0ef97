using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;

namespace Drumfire
{
    // Holds arrays still while a structure points to them.
    internal sealed unsafe class Pins : IDisposable
    {
        readonly List<GCHandle> handles = new List<GCHandle>();

        public IntPtr Pin(Array array)
        {
            if (array == null) return IntPtr.Zero;
            handles.Add(GCHandle.Alloc(array, GCHandleType.Pinned));
            return handles[handles.Count - 1].AddrOfPinnedObject();
        }

        public NativeProperty* PinProperties(IDictionary<string, byte[]> properties, out UIntPtr count)
        {
            var all = new List<NativeProperty>();
            foreach (KeyValuePair<string, byte[]> property in properties ?? new Dictionary<string, byte[]>())
                all.Add(new NativeProperty
                {
                    Name = Pin(Native.Utf8(property.Key)),
                    Value = Pin(property.Value),
                    Size = Native.Size(property.Value),
                });
            count = Native.Size(all.Count);
            return (NativeProperty*)Pin(all.ToArray());
        }

        public void Dispose() => handles.ForEach(handle => handle.Free());
    }
}
