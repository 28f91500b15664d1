use std::ffi::CString;
use std::os::raw::c_char;

fn raw_name(name: &str) -> Vec<c_char> {
    let owned = CString::new(name).unwrap();
    owned.as_bytes().iter().map(|&b| b as c_char).collect()
}

fn round_trip(raw: &[c_char]) -> String {
    let bytes: Vec<u8> = raw.iter().map(|&c| c as u8).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn checksum(raw: &[c_char]) -> u32 {
    let mut sum: u32 = 7;
    for &c in raw {
        let code = c as u32;
        sum = sum.wrapping_mul(31).wrapping_add(code);
    }
    sum
}

fn main() {
    for name in ["keyboard", "Kopfhörer", "caméra"] {
        let raw = raw_name(name);
        println!("{} {:08x}", round_trip(&raw), checksum(&raw));
    }
}
