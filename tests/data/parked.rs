// Healthy: a worker is parked on a channel, and main will send to it.
use std::{sync::mpsc, thread, time::Duration};

fn main() {
    let (jobs, inbox) = mpsc::channel::<u32>();
    thread::spawn(move || inbox.iter().for_each(|job| println!("{job}")));
    println!("ready");
    thread::sleep(Duration::from_secs(600));
    jobs.send(1).unwrap();
}
