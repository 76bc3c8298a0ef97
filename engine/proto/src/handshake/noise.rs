//! The two Noise patterns, through `snow`, with randomness from the caller.

use snow::params::{CipherChoice, DHChoice, HashChoice};
use snow::resolvers::{CryptoResolver, DefaultResolver, RingResolver};
use snow::types::{Cipher, Dh, Hash, Random};
use snow::{Builder, HandshakeState};

use crate::entropy::Entropy;
use crate::keys::Secret;

const OPEN: &str = "Noise_NX_25519_AESGCM_SHA256";
const TICKETED: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
/// Room for either message of either pattern, with transport parameters longer than today's.
pub const MAX_MESSAGE: usize = 512;

/// What one end proves itself with.
#[derive(Clone, Copy)]
pub enum Proof<'a> {
    /// An open client proves nothing.
    Nothing,
    ServerKey(&'a [u8; 32]),
    TicketSecret(&'a [u8; 32]),
}

pub fn begin(
    initiator: bool,
    proof: Proof<'_>,
    prologue: &[u8],
    entropy: &mut Entropy,
) -> HandshakeState {
    let mut build = || {
        let pattern = if matches!(proof, Proof::TicketSecret(_)) { TICKETED } else { OPEN };
        let builder = Builder::with_resolver(pattern.parse()?, Box::new(Resolver(entropy.fork())));
        let builder = match proof {
            Proof::Nothing => builder,
            Proof::ServerKey(key) => builder.local_private_key(key)?,
            Proof::TicketSecret(secret) => builder.psk(0, secret)?,
        };
        let builder = builder.prologue(prologue)?;
        if initiator { builder.build_initiator() } else { builder.build_responder() }
    };
    build().expect("the patterns are fixed, and each side brings the key that its pattern needs")
}

pub fn write(state: &mut HandshakeState, payload: &[u8]) -> Option<Vec<u8>> {
    let mut message = [0; MAX_MESSAGE];
    state.write_message(payload, &mut message).ok().map(|len| message[..len].to_vec())
}

/// A message that fails leaves the state as it was.
pub fn read(state: &mut HandshakeState, message: &[u8]) -> Option<Vec<u8>> {
    let mut payload = [0; MAX_MESSAGE];
    let len = (message.len() <= MAX_MESSAGE)
        .then(|| state.read_message(message, &mut payload).ok())??;
    Some(payload[..len].to_vec())
}

/// The secrets of the two directions: from the client, and from the server.
pub fn split(state: &mut HandshakeState) -> (Secret, Secret) {
    let (from_client, from_server) = state.dangerously_get_raw_split();
    (Secret::new(from_client), Secret::new(from_server))
}

/// `ring` for the cipher and the hash, `curve25519-dalek` for the exchange. It names the patterns'
/// own cipher and hash, so that the others stay out of the browser's module.
struct Resolver(Entropy);

impl CryptoResolver for Resolver {
    fn resolve_rng(&self) -> Option<Box<dyn Random>> {
        Some(Box::new(Resolver(self.0.clone())))
    }

    fn resolve_dh(&self, choice: &DHChoice) -> Option<Box<dyn Dh>> {
        DefaultResolver.resolve_dh(choice)
    }

    fn resolve_hash(&self, choice: &HashChoice) -> Option<Box<dyn Hash>> {
        (*choice == HashChoice::SHA256).then(|| RingResolver.resolve_hash(&HashChoice::SHA256))?
    }

    fn resolve_cipher(&self, choice: &CipherChoice) -> Option<Box<dyn Cipher>> {
        let only = CipherChoice::AESGCM;
        (*choice == only).then(|| RingResolver.resolve_cipher(&only))?
    }
}

impl Random for Resolver {
    fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), snow::Error> {
        out.chunks_mut(32)
            .for_each(|chunk| chunk.copy_from_slice(&self.0.bytes::<32>()[..chunk.len()]));
        Ok(())
    }
}
