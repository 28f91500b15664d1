use std::time::{SystemTime, UNIX_EPOCH};

fn main() {
    let _started = SystemTime::now();
    let now = SystemTime::now(); // here
    println!("{}", now.duration_since(UNIX_EPOCH).unwrap().as_secs());
}
