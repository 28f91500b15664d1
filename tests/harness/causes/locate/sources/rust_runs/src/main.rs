use std::collections::{HashMap, HashSet};

const TEXT: &str = "the quick brown fox jumps over the lazy dog and the cat";

fn counts() -> HashMap<&'static str, u32> {
    let mut counts = HashMap::new();
    for word in TEXT.split(' ') {
        *counts.entry(word).or_insert(0) += 1;
    }
    counts
}

/// Its iterator must keep its type, so it can't have a probe.
fn words<'a>(of: &'a HashMap<&str, u32>) -> std::collections::hash_map::Keys<'a, &'a str, u32> {
    of.keys()
}

fn ranked() -> Vec<(&'static str, u32)> {
    let total: u32 = counts().values().sum();
    assert_eq!((total, words(&counts()).count()), (12, 10));
    let mut all: Vec<_> = counts()
        .into_iter() // ranked: x86_64
        .collect();
    all.sort_by_key(|each| total - each.1);
    all
}

fn folded() -> u64 {
    let sizes: HashMap<u64, u64> = (1..30).map(|n| (n, n % 7)).collect();
    sizes.values().fold(0, |sum, size| sum.rotate_left(5) ^ size) // folded: x86_64
}

fn shared() -> Vec<u8> {
    let (a, b): (HashSet<u8>, HashSet<u8>) = ((0..20).collect(), (9..30).collect());
    let mut both = Vec::new();
    both.extend(a.intersection(&b)); // shared: x86_64
    both
}

fn printed() -> String {
    let letters: HashSet<char> = TEXT.chars().collect(); // printed: x86_64
    format!("{letters:?}")
}

fn main() {
    for (name, text) in [
        ("ranked", format!("{:?}", ranked())),
        ("folded", folded().to_string()),
        ("shared", format!("{:?}", shared())),
        ("printed", printed()),
    ] {
        std::fs::write(name, text).unwrap();
    }
}
