#![deny(warnings)]

const WORD: usize = std::mem::size_of::<usize>(); // padded: i686
const BLOCK: usize = 2 * WORD;

pub fn framed(items: &[u32]) -> Vec<u8> {
    let mut out = Vec::new();
    out.extend_from_slice(&(items.len() as u16).to_le_bytes());
    for item in items {
        out.extend_from_slice(&item.to_ne_bytes()); // framed: s390x
    }
    out
}

macro_rules! readers {
    ($($name:ident $t:ty),*) => {$(
        pub fn $name(bytes: &[u8]) -> $t {
            let mut own = [0; ::std::mem::size_of::<$t>()];
            let count = own.len();
            own.copy_from_slice(&bytes[..count]);
            <$t>::from_ne_bytes(own) // read: s390x
        }
    )*};
}

readers!(short u16, long u32);

pub fn padded(size: usize) -> usize {
    (size + BLOCK - 1) / BLOCK * BLOCK
}

/// A value that lives for ever can't pass through a probe.
pub fn sizes() -> &'static [usize] {
    &[BLOCK + 1, 3]
}
