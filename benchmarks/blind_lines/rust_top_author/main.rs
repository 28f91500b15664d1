use std::collections::HashMap;

fn tally<'a>(commits: &[&'a str]) -> HashMap<&'a str, u32> {
    let mut counts = HashMap::new();
    for author in commits {
        *counts.entry(*author).or_insert(0) += 1;
    }
    counts
}

fn roster<'a>(counts: &HashMap<&'a str, u32>) -> Vec<&'a str> {
    let mut names: Vec<_> = counts.keys().copied().collect();
    names.sort();
    names
}

fn main() {
    let commits = ["core", "docs", "ci", "core", "ui", "docs", "ci", "ui", "build"];
    let counts = tally(&commits);
    let total: u32 = counts.values().sum();
    let names = roster(&counts);
    let busiest = counts.iter().max_by_key(|(_, n)| **n).unwrap();
    println!("{total} commits by {}", names.join(", "));
    println!("busiest: {}", busiest.0);
}
