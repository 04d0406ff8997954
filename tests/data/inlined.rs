use std::sync::Mutex;

static COUNT: Mutex<u32> = Mutex::new(0);

fn total() -> u32 {
    *COUNT.lock().unwrap()
}

fn main() {
    let guard = COUNT.lock().unwrap();
    println!("ready");
    println!("{}", *guard + total());
}
