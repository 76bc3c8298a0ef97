// Spares valgrind a false alarm, and hides no error from it. Include this in one file of a program.
//
// ring's AVX code for AES-GCM makes a zero by XORing each of xmm0 to xmm2 with a copy of itself.
// Valgrind does not see that the result is zero whatever they held, so if they held a structure's
// padding it calls every authentication tag uninitialised. Under valgrind, and only there, this
// wrapper clears the three registers and then calls that code.

#ifndef MEMCHECK_H
#define MEMCHECK_H

#if defined(__x86_64__) && defined(__linux__) && defined(__has_include)
#if __has_include(<valgrind/valgrind.h>)

#include <stddef.h>
#include <valgrind/valgrind.h>

// "ring_core_*_gcm_ghash_avx" in any library, as valgrind spells it.
#define WRAP_GHASH I_WRAP_SONAME_FNNAME_ZZ(Za, ringZucoreZuZaZugcmZughashZuavx)

#ifdef __cplusplus
extern "C"
#endif
// NOLINTNEXTLINE(misc-definitions-in-headers): valgrind finds it by its symbol.
void WRAP_GHASH(void *hash, const void *table, const void *data, size_t size) {
    OrigFn original;
    VALGRIND_GET_ORIG_FN(original);
    __asm__ volatile("pxor %%xmm0, %%xmm0; pxor %%xmm1, %%xmm1; pxor %%xmm2, %%xmm2"
                     :
                     :
                     : "xmm0", "xmm1", "xmm2");
    CALL_FN_v_WWWW(original, hash, table, data, size);
}

#endif
#endif
#endif
