struct Volume {
    name: &'static str,
    sectors: u64,
}

fn gibibytes(volume: &Volume) -> u64 {
    let bytes = (volume.sectors * 512) as usize;
    (bytes >> 20) as u64 / 1024
}

fn stripe(name: &str) -> usize {
    let mut state: usize = 5381;
    for byte in name.bytes() {
        state = state.wrapping_mul(1_000_003) ^ byte as usize;
    }
    state & 7
}

fn main() {
    let volumes = [
        Volume { name: "boot", sectors: 2_097_152 },
        Volume { name: "home", sectors: 44_040_192 },
        Volume { name: "swap", sectors: 4_194_304 },
    ];
    let mut smallest = usize::MAX;
    for volume in &volumes {
        smallest = smallest.min(volume.name.len());
        let lane = stripe(volume.name);
        println!("{} on stripe {}: {} GiB", volume.name, lane, gibibytes(volume));
    }
    println!("shortest name {smallest}");
}
