//! The `bpf` system call, and an assembler for the few instructions that our program needs. All that
//! it makes lives by a descriptor alone, so it ends with the process, however that ends.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const MAP_CREATE: u32 = 0;
const MAP_LOOKUP: u32 = 1;
const MAP_UPDATE: u32 = 2;
const MAP_DELETE: u32 = 3;
const PROGRAM_LOAD: u32 = 5;
const LINK_CREATE: u32 = 28;
const PROGRAM_TYPE_XDP: u32 = 6;
const ATTACH_TYPE_XDP: u32 = 37;

/// # Safety
/// `attributes` is the command's part of `union bpf_attr`, with no padding, and its pointers are
/// valid for what the command does with them.
unsafe fn bpf<T>(command: u32, mut attributes: T) -> io::Result<i32> {
    // SAFETY: the caller's promise.
    match unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut attributes, size_of::<T>()) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}

/// # Safety
/// As for [`bpf`], and the command returns a new descriptor.
unsafe fn create<T>(command: u32, attributes: T) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    unsafe { bpf(command, attributes).map(|descriptor| OwnedFd::from_raw_fd(descriptor)) }
}

#[derive(Clone, Copy)]
pub enum MapKind {
    Hash = 1,
    Array = 2,
    XdpSockets = 17,
}

/// A map whose keys and values have so many bytes.
#[derive(Debug)]
pub struct Map<const KEY: usize, const VALUE: usize>(OwnedFd);

impl<const KEY: usize, const VALUE: usize> Map<KEY, VALUE> {
    pub fn new(kind: MapKind, entries: u32) -> io::Result<Self> {
        // SAFETY: these are the command's first four fields, none a pointer.
        unsafe { create(MAP_CREATE, [kind as u32, KEY as u32, VALUE as u32, entries]) }.map(Map)
    }

    pub fn get(&self, key: [u8; KEY]) -> io::Result<[u8; VALUE]> {
        let mut value = [0; VALUE];
        self.element(MAP_LOOKUP, key, Some(&mut value)).map(|()| value)
    }

    pub fn set(&self, key: [u8; KEY], mut value: [u8; VALUE]) -> io::Result<()> {
        self.element(MAP_UPDATE, key, Some(&mut value))
    }

    pub fn remove(&self, key: [u8; KEY]) -> io::Result<()> {
        self.element(MAP_DELETE, key, None)
    }

    fn element(
        &self,
        command: u32,
        key: [u8; KEY],
        value: Option<&mut [u8; VALUE]>,
    ) -> io::Result<()> {
        #[repr(C)]
        struct Element([i32; 2], [u64; 2]);
        let pointers = [key.as_ptr() as u64, value.map_or(0, |value| value.as_mut_ptr() as u64)];
        // SAFETY: the key and the value have the sizes that the map was made with.
        unsafe { bpf(command, Element([self.0.as_raw_fd(), 0], pointers)) }.map(drop)
    }
}

pub fn load_xdp(instructions: &[Instruction]) -> io::Result<OwnedFd> {
    #[repr(C)]
    struct Load {
        kind: u32,
        count: u32,
        instructions: u64,
        license: u64,
        unused: [u64; 3],
        name: [u8; 16],
    }
    let attributes = Load {
        kind: PROGRAM_TYPE_XDP,
        count: instructions.len() as u32,
        instructions: instructions.as_ptr() as u64,
        license: c"MIT OR Apache-2.0".as_ptr() as u64,
        unused: [0; 3],
        name: *b"drumfire\0\0\0\0\0\0\0\0",
    };
    // SAFETY: the kernel reads `count` instructions, and a string up to its zero.
    unsafe { create(PROGRAM_LOAD, attributes) }
}

/// Where a program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// In the network stack, on any device.
    Generic = 1 << 1,
    Driver = 1 << 2,
}

/// The program stays on the device for as long as the descriptor is open.
pub fn attach(program: &OwnedFd, device: u32, mode: Mode) -> io::Result<OwnedFd> {
    let attributes = [program.as_raw_fd() as u32, device, ATTACH_TYPE_XDP, mode as u32];
    // SAFETY: these are the command's first four fields, none a pointer.
    unsafe { create(LINK_CREATE, attributes) }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    immediate: i32,
}

#[derive(Clone, Copy)]
pub struct Register(pub u8);

/// An instruction's second operand.
pub trait Operand {
    /// The opcode's bit for its kind, the register and the constant.
    fn parts(self) -> (u8, Register, i32);
}

impl Operand for Register {
    fn parts(self) -> (u8, Register, i32) {
        (0x08, self, 0)
    }
}

impl Operand for i32 {
    fn parts(self) -> (u8, Register, i32) {
        (0, Register(0), self)
    }
}

#[derive(Clone, Copy)]
pub enum Width {
    U32 = 0x00,
    U16 = 0x08,
    U8 = 0x10,
}

#[derive(Clone, Copy)]
pub enum Operation {
    Add = 0x00,
    Multiply = 0x20,
    And = 0x50,
    ShiftRight = 0x70,
    Set = 0xb0,
}

#[derive(Clone, Copy)]
pub enum Test {
    Equal = 0x10,
    Above = 0x20,
    Unequal = 0x50,
    Below = 0xa0,
    AtMost = 0xb0,
}

/// Jumps go forward, to a label that is placed later.
pub struct Assembler<Label> {
    instructions: Vec<Instruction>,
    jumps: Vec<(usize, Label)>,
}

impl<Label: PartialEq> Assembler<Label> {
    pub fn new() -> Self {
        Assembler { instructions: Vec::new(), jumps: Vec::new() }
    }

    fn push(&mut self, code: u8, to: Register, from: Register, offset: i16, immediate: i32) {
        let registers = (from.0 << 4 | to.0).rotate_left(4 * cfg!(target_endian = "big") as u32);
        self.instructions.push(Instruction { code, registers, offset, immediate });
    }

    pub fn compute(&mut self, to: Register, operation: Operation, operand: impl Operand) {
        let (kind, from, immediate) = operand.parts();
        self.push(0x07 | operation as u8 | kind, to, from, 0, immediate);
    }

    pub fn load(&mut self, to: Register, width: Width, base: Register, offset: i16) {
        self.push(0x61 | width as u8, to, base, offset, 0);
    }

    pub fn store_u32(&mut self, base: Register, offset: i16, from: Register) {
        self.push(0x63, base, from, offset, 0);
    }

    pub fn add_atomically_u64(&mut self, base: Register, from: Register) {
        self.push(0xdb, base, from, 0, 0);
    }

    pub fn load_map<const K: usize, const V: usize>(&mut self, to: Register, map: &Map<K, V>) {
        self.load_wide(to, 1, &map.0);
    }

    /// Points a register at the only value of an array.
    pub fn load_value_address<const V: usize>(&mut self, to: Register, array: &Map<4, V>) {
        self.load_wide(to, 2, &array.0);
    }

    fn load_wide(&mut self, to: Register, meaning: u8, map: &OwnedFd) {
        self.push(0x18, to, Register(meaning), 0, map.as_raw_fd());
        self.push(0, Register(0), Register(0), 0, 0);
    }

    pub fn jump_if(&mut self, left: Register, test: Test, right: impl Operand, label: Label) {
        let (kind, from, immediate) = right.parts();
        self.jumps.push((self.instructions.len(), label));
        self.push(0x05 | test as u8 | kind, left, from, 0, immediate);
    }

    pub fn jump(&mut self, label: Label) {
        self.jumps.push((self.instructions.len(), label));
        self.push(0x05, Register(0), Register(0), 0, 0);
    }

    pub fn place(&mut self, label: Label) {
        for (from, _) in self.jumps.extract_if(.., |(_, target)| *target == label) {
            self.instructions[from].offset = (self.instructions.len() - from - 1) as i16;
        }
    }

    pub fn call(&mut self, helper: i32) {
        self.push(0x85, Register(0), Register(0), 0, helper);
    }

    pub fn exit_with(&mut self, result: i32) {
        self.compute(Register(0), Operation::Set, result);
        self.push(0x95, Register(0), Register(0), 0, 0);
    }

    pub fn finish(self) -> Vec<Instruction> {
        assert!(self.jumps.is_empty(), "every label is placed");
        self.instructions
    }
}
