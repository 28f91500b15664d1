pub struct Header {
    pub kind: u16,
    pub length: u32,
}

fn is_padding(bytes: &[u8]) -> bool {
    let word = u32::from_ne_bytes(bytes[..4].try_into().unwrap());
    word == 0
}

pub fn parse(bytes: &[u8]) -> Option<Header> {
    if bytes.len() < 6 || is_padding(bytes) {
        return None;
    }
    let kind = u16::from_le_bytes([bytes[0], bytes[1]]);
    let length = u32::from_ne_bytes(bytes[2..6].try_into().unwrap());
    Some(Header { kind, length })
}

pub fn blocks(header: &Header) -> u32 {
    (header.length + 511) / 512
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_is_skipped() {
        assert!(parse(&[0; 8]).is_none());
    }

    #[test]
    fn a_frame_fills_whole_blocks() {
        let header = parse(&[2, 0, 0x10, 0x04, 0, 0]).unwrap();
        assert_eq!(header.kind, 2);
        assert_eq!(blocks(&header), 3);
    }
}
