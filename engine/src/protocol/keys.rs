//! Sealing and opening datagrams: AES-128-GCM, with a new key every four million datagrams.

use std::fmt;

use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::{digest, hkdf};
use zeroize::Zeroizing;

use super::prefetch::prefetch;
use super::wire::header::{HEADER, TAG};

/// One direction's secret, as the handshake yields it.
pub type Secret = Zeroizing<[u8; 32]>;

/// A key serves 2^22 datagram numbers: half of what RFC 9001 allows AES-GCM.
const EPOCH_BITS: u32 = 22;

/// The key of one direction. The datagram's number is the nonce and also picks the key, so the two
/// ends need not signal a change.
pub struct Key {
    epoch: u64,
    cipher: LessSafeKey,
    secret: Secret,
}

impl Key {
    pub fn new(secret: Secret, first_number: u64) -> Key {
        let epoch = first_number >> EPOCH_BITS;
        Key { epoch, cipher: derive(&secret, epoch), secret }
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch(&self.epoch);
        prefetch(&self.cipher);
    }

    /// Encrypts the datagram that begins at `start` and runs to the end of `out`, and adds its tag.
    pub fn seal(&mut self, number: u64, out: &mut Vec<u8>, start: usize) {
        if number >> EPOCH_BITS != self.epoch {
            self.epoch = number >> EPOCH_BITS;
            self.cipher = derive(&self.secret, self.epoch);
        }
        let (header, body) = out[start..].split_at_mut(HEADER);
        let tag = self.cipher.seal_in_place_separate_tag(nonce(number), Aad::from(header), body);
        out.extend_from_slice(tag.expect("a datagram is far below GCM's length limit").as_ref());
    }

    /// Decrypts in place and returns the items, if the datagram is authentic.
    pub fn open<'a>(&mut self, number: u64, datagram: &'a mut [u8]) -> Option<&'a [u8]> {
        let (header, body) = datagram.split_at_mut_checked(HEADER)?;
        let epoch = number >> EPOCH_BITS;
        if epoch == self.epoch {
            return Some(self.cipher.open_in_place(nonce(number), Aad::from(header), body).ok()?);
        }
        let other = derive(&self.secret, epoch);
        let items = other.open_in_place(nonce(number), Aad::from(header), body).ok()?;
        if epoch > self.epoch {
            (self.epoch, self.cipher) = (epoch, other);
        }
        Some(items)
    }
}

const _: () = assert!(TAG == ring::aead::MAX_TAG_LEN);

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").field("epoch", &self.epoch).finish_non_exhaustive()
    }
}

fn derive(secret: &Secret, epoch: u64) -> LessSafeKey {
    let info = [b"drumfire key".as_slice(), &epoch.to_be_bytes()];
    let secret = hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, secret.as_slice());
    let key = secret.expand(&info, &AES_128_GCM).expect("16 bytes are within HKDF's limit");
    LessSafeKey::new(UnboundKey::from(key))
}

fn nonce(number: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&number.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}

/// The first `N` bytes of SHA-256.
pub fn short_hash<const N: usize>(data: &[u8]) -> [u8; N] {
    let hash = digest::digest(&digest::SHA256, data);
    *hash.as_ref().first_chunk().expect("callers ask for at most 32 bytes")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealed(key: &mut Key, number: u64) -> Vec<u8> {
        let mut datagram = b"header..items".to_vec();
        key.seal(number, &mut datagram, 0);
        datagram
    }

    #[test]
    fn datagrams_open_on_both_sides_of_a_key_change_in_any_order() {
        let [mut sealer, mut opener] = [0, 0].map(|_| Key::new(Secret::new([7; 32]), 0));
        let last = (1 << EPOCH_BITS) - 1;
        let (mut before, mut after) = (sealed(&mut sealer, last), sealed(&mut sealer, last + 1));
        assert_eq!(opener.open(last + 1, &mut after), Some(b"items".as_slice()));
        assert_eq!(opener.open(last, &mut before), Some(b"items".as_slice()));
        assert_eq!((sealer.epoch, opener.epoch), (1, 1));
    }

    #[test]
    fn any_flipped_bit_or_wrong_number_fails_and_keeps_the_key() {
        let [mut sealer, mut opener] = [0, 0].map(|_| Key::new(Secret::new([7; 32]), 0));
        let datagram = sealed(&mut sealer, 5);
        for bit in 0..datagram.len() * 8 {
            let mut altered = datagram.clone();
            altered[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(opener.open(5, &mut altered), None);
        }
        assert_eq!(opener.open(5 + (1 << EPOCH_BITS), &mut datagram.clone()), None);
        assert_eq!(opener.epoch, 0);
    }
}
