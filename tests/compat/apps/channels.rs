// Four threads build maps, and another reads and frees them.
use std::{collections::BTreeMap, sync::mpsc, thread};

fn main() {
    let (sender, receiver) = mpsc::sync_channel::<BTreeMap<String, Vec<usize>>>(8);
    for seed in 1..=4 {
        let sender = sender.clone();
        thread::spawn(move || {
            for turn in 0..400 {
                let entry = |n: usize| (format!("key {}", n * seed), vec![turn; n % 50]);
                sender.send((0..500).map(entry).collect()).unwrap();
            }
        });
    }
    drop(sender);
    let weigh = |(key, values): (String, Vec<usize>)| key.len() + values.iter().sum::<usize>();
    println!("{}", receiver.iter().flatten().map(weigh).sum::<usize>());
}
