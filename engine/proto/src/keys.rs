//! Sealing and opening datagrams: AES-128-GCM, with a new key every four million datagrams.

use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hkdf;
use zeroize::Zeroizing;

use super::prefetch::prefetch;
use super::wire::header::{HEADER, TAG};

/// One direction's secret, as the handshake yields it.
pub type Secret = Zeroizing<[u8; 32]>;

/// A key serves 2^22 datagram numbers: half of what RFC 9001 allows AES-GCM.
const EPOCH_BITS: u32 = 22;
/// A key stays expanded from so many datagrams between reviews, until there are under half as many.
const BUSY_USES: u8 = 8;

/// The key of one direction. The datagram's number is the nonce and also picks the key, so the two
/// ends need not signal a change.
pub struct Key {
    epoch: u64,
    /// Expanding a key costs more than sealing a snapshot, but two expanded keys double a
    /// connection's size. So only a busy one has them.
    expanded: Option<Box<LessSafeKey>>,
    uses: u8,
    bytes: KeyBytes,
    secret: Secret,
}

type KeyBytes = Zeroizing<[u8; 16]>;

/// The expansion of the last key that a thread used and that has none of its own.
#[derive(Default)]
pub struct Cipher(Option<(Zeroizing<u128>, LessSafeKey)>);

impl Cipher {
    #[inline]
    fn of(&mut self, key: &KeyBytes) -> &LessSafeKey {
        // As one number, two keys compare in constant time.
        let wanted = u128::from_ne_bytes(**key);
        if self.0.as_ref().is_some_and(|(held, _)| **held != wanted) {
            self.0 = None;
        }
        &self.0.get_or_insert_with(|| (wanted.into(), expand(key))).1
    }
}

impl Key {
    pub fn new(secret: Secret, first_number: u64) -> Key {
        let epoch = first_number >> EPOCH_BITS;
        Key { epoch, expanded: None, uses: 0, bytes: derive(&secret, epoch), secret }
    }

    /// Part of the periodic check: expands a busy key, and lets go of a quiet one's expansion.
    pub(crate) fn review(&mut self) {
        match std::mem::take(&mut self.uses) {
            BUSY_USES.. => _ = self.expanded.get_or_insert_with(|| Box::new(expand(&self.bytes))),
            uses if uses < BUSY_USES / 2 => self.expanded = None,
            _ => {}
        }
    }

    #[inline]
    pub fn prefetch(&self) {
        self.expanded.as_deref().into_iter().for_each(prefetch);
    }

    #[inline]
    fn cipher<'a>(&'a self, shared: &'a mut Cipher) -> &'a LessSafeKey {
        self.expanded.as_deref().unwrap_or_else(|| shared.of(&self.bytes))
    }

    #[cold]
    fn enter(&mut self, epoch: u64, bytes: KeyBytes) {
        self.expanded.iter_mut().for_each(|expanded| **expanded = expand(&bytes));
        self.epoch = epoch;
        self.bytes = bytes;
    }

    /// Encrypts the datagram that begins at `start` and runs to the end of `out`, and adds its tag.
    pub fn seal(&mut self, cipher: &mut Cipher, number: u64, out: &mut Vec<u8>, start: usize) {
        if number >> EPOCH_BITS != self.epoch {
            self.enter(number >> EPOCH_BITS, derive(&self.secret, number >> EPOCH_BITS));
        }
        self.uses = self.uses.saturating_add(1);
        let ((header, body), cipher) = (out[start..].split_at_mut(HEADER), self.cipher(cipher));
        let tag = cipher.seal_in_place_separate_tag(nonce(number), Aad::from(header), body);
        out.extend_from_slice(tag.expect("a datagram is far below GCM's length limit").as_ref());
    }

    /// Decrypts in place and returns the items, if the datagram is authentic.
    pub fn open<'a>(
        &mut self,
        cipher: &mut Cipher,
        number: u64,
        datagram: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        let (header, body) = datagram.split_at_mut_checked(HEADER)?;
        let epoch = number >> EPOCH_BITS;
        let other = (epoch != self.epoch).then(|| derive(&self.secret, epoch));
        let cipher = match &other {
            Some(other) => cipher.of(other),
            None => self.cipher(cipher),
        };
        let items = cipher.open_in_place(nonce(number), Aad::from(header), body).ok()?;
        if let Some(newer) = other.filter(|_| epoch > self.epoch) {
            self.enter(epoch, newer);
        }
        self.uses = self.uses.saturating_add(1);
        Some(items)
    }
}

const _: () = assert!(TAG == ring::aead::MAX_TAG_LEN);

redacted_debug!(Key, epoch);

redacted_debug!(Cipher);

fn expand(key: &KeyBytes) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &**key).expect("AES-128 takes 16 bytes"))
}

#[cold]
fn derive(secret: &Secret, epoch: u64) -> KeyBytes {
    let info = [b"drumfire key".as_slice(), &epoch.to_be_bytes()];
    let secret = hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, secret.as_slice());
    let mut key = KeyBytes::default();
    let filled = secret.expand(&info, &AES_128_GCM).and_then(|stream| stream.fill(&mut *key));
    filled.expect("16 bytes are within HKDF's limit");
    key
}

fn nonce(number: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&number.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealed(key: &mut Key, number: u64) -> Vec<u8> {
        let mut datagram = b"header..items".to_vec();
        key.seal(&mut Cipher::default(), number, &mut datagram, 0);
        datagram
    }

    #[test]
    fn datagrams_open_on_both_sides_of_a_key_change_in_any_order() {
        let [mut sealer, mut opener] = [0, 0].map(|_| Key::new(Secret::new([7; 32]), 0));
        let cipher = &mut Cipher::default();
        let last = (1 << EPOCH_BITS) - 1;
        let (mut before, mut after) = (sealed(&mut sealer, last), sealed(&mut sealer, last + 1));
        assert_eq!(opener.open(cipher, last + 1, &mut after), Some(b"items".as_slice()));
        assert_eq!(opener.open(cipher, last, &mut before), Some(b"items".as_slice()));
        assert_eq!((sealer.epoch, opener.epoch), (1, 1));
    }

    #[test]
    fn a_key_is_expanded_only_while_it_is_busy_and_changes_all_the_same() {
        let [mut sealer, mut opener] = [0, 0].map(|_| Key::new(Secret::new([7; 32]), 0));
        let mut numbers = (1 << EPOCH_BITS) - 20..;
        let expanded = [7, 8, 10, 4, 3].map(|uses| {
            for number in numbers.by_ref().take(uses) {
                let mut datagram = sealed(&mut sealer, number);
                assert_eq!(datagram, sealed(&mut Key::new(Secret::new([7; 32]), number), number));
                assert!(opener.open(&mut Cipher::default(), number, &mut datagram).is_some());
            }
            [&mut sealer, &mut opener].map(|key| (key.review(), key.expanded.is_some()).1)
        });
        assert_eq!(expanded, [false, true, true, true, false].map(|is_expanded| [is_expanded; 2]));
    }

    #[test]
    fn any_flipped_bit_or_wrong_number_fails_and_keeps_the_key() {
        let [mut sealer, mut opener] = [0, 0].map(|_| Key::new(Secret::new([7; 32]), 0));
        let cipher = &mut Cipher::default();
        let datagram = sealed(&mut sealer, 5);
        for bit in 0..datagram.len() * 8 {
            let mut altered = datagram.clone();
            altered[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(opener.open(cipher, 5, &mut altered), None);
        }
        assert_eq!(opener.open(cipher, 5 + (1 << EPOCH_BITS), &mut datagram.clone()), None);
        assert_eq!(opener.epoch, 0);
    }

    #[test]
    fn a_shared_cipher_never_opens_with_the_last_players_key() {
        let mut keys = [7, 8].map(|byte| Key::new(Secret::new([byte; 32]), 0));
        let (datagram, cipher) = (sealed(&mut keys[0], 5), &mut Cipher::default());
        let opens =
            [0, 1, 0, 0, 1].map(|n| keys[n].open(cipher, 5, &mut datagram.clone()).is_some());
        assert_eq!(opens, [true, false, true, true, false]);
    }
}
