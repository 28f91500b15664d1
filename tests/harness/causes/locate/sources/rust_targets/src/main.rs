use std::collections::hash_map::DefaultHasher;
use std::hash::{Hash, Hasher};
use std::hint::black_box;
use std::os::raw::c_char;

fn fingerprint(name: &str, version: u32) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    version.hash(&mut hasher); // fingerprint: s390x
    hasher.finish()
}

fn checksum(words: &[u32]) -> u32 {
    let start = words.as_ptr() as *const u8;
    let bytes = unsafe { std::slice::from_raw_parts(start, 4 * words.len()) }; // checksum: s390x
    bytes.iter().fold(1, |sum: u32, &byte| sum.wrapping_mul(31).wrapping_add(byte as u32))
}

fn weight(text: &str) -> i32 {
    let mut total = 0;
    for byte in text.bytes() {
        let letter = byte as c_char;
        total += letter as i32; // weight: s390x aarch64
    }
    total
}

fn bucket(text: &str) -> usize {
    let mut hash = 5381usize;
    for byte in text.bytes() {
        hash = hash
            .wrapping_mul(33) // bucket: i686
            ^ byte as usize;
    }
    hash % 1009
}

fn area(side: usize) -> String {
    match side.checked_mul(side) { // area: i686
        Some(area) => format!("{area}"),
        None => "too large".into(),
    }
}

fn share(part: f32, whole: f32) -> u32 {
    let share = part / whole; // share: s390x aarch64
    share.to_bits()
}

fn save(name: &str, value: impl std::fmt::Debug) {
    std::fs::write(name, format!("{value:?}\n")).unwrap();
}

fn main() {
    // These differ too, and harmlessly.
    black_box((7u64.to_ne_bytes(), usize::MAX / 3, codec::sizes()));
    save("framed", codec::framed(&[1, 2, 70000]));
    save("read", (codec::short(b"abcd"), codec::long(b"abcd")));
    save("padded", codec::padded(17));
    save("fingerprint", fingerprint("serde", 7));
    save("checksum", checksum(&[1, 2, 3]));
    save("weight", weight("naïve"));
    save("bucket", bucket("a rather long name"));
    save("area", area(70000));
    save("share", share(black_box(0.0), black_box(0.0)));
}
