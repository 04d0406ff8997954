// The guard in the `if let` lives to the end of its block.
use std::sync::Mutex;
use std::time::Duration;

static NAMES: Mutex<Vec<u32>> = Mutex::new(Vec::new());

#[inline(never)]
fn remember(name: u32) {
    NAMES.lock().unwrap().push(name);
}

#[inline(never)]
fn intern(healthy: bool) {
    if let None = NAMES.lock().unwrap().first() {
        println!("ready");
        if healthy {
            std::thread::spawn(|| remember(1));
            std::thread::sleep(Duration::from_secs(600));
        } else {
            remember(1);
        }
    };
}

fn main() {
    intern(std::env::args().any(|word| word == "healthy"));
}
