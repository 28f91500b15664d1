//! What causes/locate/rust_sites.py calls around an expression. It links ../table.c.
//!
//! `x.f(g(y))` becomes `out(begin().see(&x), x.f(inner(begin().see(&y), g(y), 2)), 1)`. These take
//! any type, and specialisation picks out those that can be hashed or replaced.
#![feature(specialization)]

mod orders;
mod values;

pub use orders::kind;
use std::cell::Cell;
use std::hash::Hasher;
use values::{Input, Value};

// The low bits of a site's number.
const UNSEEN: u64 = 0x80; // It has inputs that can't be hashed.
const MAY_HIDE: u64 = 0x40; // It is worth a probe even so.
const GENERIC: u64 = 0x20; // It may be compiled for several types.
const PER_TARGET: u64 = 0x10; // It calls a function of which each target has its own.
const BY_ADDRESS: u64 = 0x08; // It is worth a probe if a pointer is among its inputs.

extern "C" {
    fn isoarch_mix(a: u64, b: u64) -> u64;
    fn isoarch_computed(site: *const u8, value: u64, a: u64, b: u64) -> u64;
    fn isoarch_in_turn(site: *const u8, value: u64) -> u64;
}

fn mix(a: u64, b: u64) -> u64 {
    unsafe { isoarch_mix(a, b) }
}

/// The inputs of the site that is being evaluated.
#[derive(Clone, Copy, Default)]
pub struct Inputs {
    sum: u64,
    unseen: bool,
    is_an_address: bool,
    has_an_i8: bool,
    /// A function of the project's ran, and any difference starts in there.
    entered: bool,
}

thread_local!(static INPUTS: Cell<Inputs> = Cell::default());

impl Inputs {
    fn add(&mut self, n: u64) {
        self.sum = mix(self.sum, n);
    }
}

fn change(how: &dyn Fn(&mut Inputs)) {
    let mut inputs = INPUTS.get();
    how(&mut inputs);
    INPUTS.set(inputs);
}

/// It holds the inputs of the site around this one, and gives them back however this one is left.
pub struct Open(Inputs);

impl Drop for Open {
    fn drop(&mut self) {
        INPUTS.set(self.0);
    }
}

pub fn begin() -> Open {
    Open(INPUTS.take())
}

pub fn entered() {
    change(&|inputs| inputs.entered = true);
}

impl Open {
    pub fn see<T: ?Sized>(self, x: &T) -> Open {
        change(&|inputs| x.see(inputs));
        self
    }
}

pub fn leaf<T>(x: T) -> T {
    change(&|inputs| x.see(inputs));
    x
}

/// One evaluation of a site, whose value may have several parts. With no key, it goes by turn.
pub struct Event {
    site: u64,
    key: Option<u64>,
    has_an_i8: bool,
}

impl Event {
    fn keyed(site: u64, key: u64) -> Event {
        Event { site, key: Some(key), has_an_i8: false }
    }

    fn of(inputs: Inputs, site: u64) -> Option<Event> {
        if inputs.entered && site & PER_TARGET == 0 {
            None
        } else if !inputs.unseen && site & UNSEEN == 0 {
            Some(Event { has_an_i8: inputs.has_an_i8, ..Event::keyed(site, inputs.sum) })
        } else {
            let worth = MAY_HIDE | if inputs.is_an_address { BY_ADDRESS } else { 0 };
            (site & worth != 0).then_some(Event { key: None, ..Event::keyed(site, 0) })
        }
    }

    /// `sort` and `bits` are as the listing has them. Types that share a `family` share a site.
    fn next(&mut self, sort: u8, bits: u32, family: u64, value: u64) -> u64 {
        let family = if self.site & GENERIC == 0 { 0 } else { family };
        let class = if sort == b'i' { b'u' } else { sort } as u64 * 2 + self.key.is_none() as u64;
        let id = mix(self.site, family << 16 | class) | 1;
        let mut text = *b"        site 0000000000000000 0000000000000000 0 x00\n\0";
        text[..8].copy_from_slice(&id.to_le_bytes());
        for (at, number) in [(13, id), (30, self.site & !0xff)] {
            for place in 0..16 {
                text[at + place] = b"0123456789abcdef"[(number >> (60 - 4 * place)) as usize & 15];
            }
        }
        text[47] += self.key.is_none() as u8 + 2 * self.has_an_i8 as u8;
        text[49..52].copy_from_slice(&[sort, b'0' + bits as u8 / 10, b'0' + bits as u8 % 10]);
        match &mut self.key {
            None => unsafe { isoarch_in_turn(text.as_ptr(), value) },
            Some(key) => {
                *key = key.wrapping_add(1);
                unsafe { isoarch_computed(text.as_ptr(), value, *key, 0) }
            }
        }
    }
}

/// Adds a line to the listing, once for each `id`.
fn list(id: u64, line: String) {
    let text = [&(id | 1).to_le_bytes(), line.as_bytes(), b"\n\0"].concat();
    unsafe { isoarch_in_turn(text.as_ptr(), 0) };
}

pub fn put<T: ?Sized>(mut open: Open, x: &mut T, site: u64) {
    if let Some(mut event) = Event::of(INPUTS.get(), site) {
        x.probe(&mut event);
    }
    open.0.entered = true;
}

pub fn out<T>(open: Open, mut x: T, site: u64) -> T {
    put(open, &mut x, site);
    x
}

/// A site that is an input of another. If its value can't be hashed, its own inputs stand for it.
pub fn inner<T>(mut open: Open, mut x: T, site: u64) -> T {
    let (inputs, mut own) = (INPUTS.get(), Inputs::default());
    if let Some(mut event) = Event::of(inputs, site) {
        x.probe(&mut event);
    }
    x.see(&mut own);
    if own.unseen && !own.is_an_address {
        own = Inputs { unseen: inputs.unseen || inputs.entered || site & UNSEEN != 0, ..inputs };
    }
    open.0.add(own.sum);
    open.0.unseen |= own.unseen;
    open.0.has_an_i8 |= own.has_an_i8;
    open.0.is_an_address |= own.is_an_address;
    x
}

/// For a line that may make a `HashMap`'s keys.
pub fn seeded<T>(mut x: T, site: u64) -> T {
    orders::Seeded::reseed(&mut x, site);
    x
}

/// A `Hasher` is fed each integer as its bytes in memory.
pub struct Tap<'a, H>(&'a mut H, u64);

pub fn tap<H: Hasher>(hasher: &mut H, site: u64) -> Tap<H> {
    Tap(hasher, site)
}

fn tapped(site: u64, key: u64, bytes: &[u8]) -> Option<Vec<u8>> {
    let (mut event, mut all) = (Event::keyed(site, key), [0; 8]);
    all[..bytes.len()].copy_from_slice(bytes);
    let value = event.next(b'b', 8 * bytes.len() as u32, 0, u64::from_le_bytes(all));
    let count = event.next(b'n', 64, 0, bytes.len() as u64) as usize;
    let given = &value.to_le_bytes()[..count.min(8)];
    (given != bytes).then(|| given.to_vec())
}

macro_rules! taps {
    ($($write:ident $type:ty, $family:expr;)*) => {$(
        fn $write(&mut self, n: $type) {
            match tapped(self.1, mix(n as u64, $family), &n.to_ne_bytes()) {
                Some(bytes) => self.0.write(&bytes),
                None => self.0.$write(n),
            }
        }
    )*};
}

impl<H: Hasher> Hasher for Tap<'_, H> {
    fn finish(&self) -> u64 {
        self.0.finish()
    }
    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes)
    }
    fn write_u128(&mut self, n: u128) {
        self.0.write_u128(n)
    }
    taps!(write_u8 u8, 1; write_u16 u16, 2; write_u32 u32, 4; write_u64 u64, 8;);
    taps!(write_usize usize, 0; write_isize isize, 0;);
}
