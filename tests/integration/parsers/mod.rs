//! A quick, seeded turn of each fuzz target. An input that the fuzzer finds joins its target's seeds.

mod targets;

use self::targets::{Subject, TARGETS};
use crate::store::Seeded;

const MUTANTS_PER_TARGET: usize = 250;
const INSERTS: [&str; 10] = ["\0", "\r\n", "&#x1;", "é", "-1", "18446744073709551616", "\"", "<a>", "%", "${"];

fn mutate(seed: &[u8], random: &Seeded) -> Vec<u8> {
    let (mut bytes, start) = (seed.to_vec(), random.below(seed.len()));
    let span = start..seed.len().min(start + 1 + random.below(8));
    match random.below(5) {
        0 => bytes[start] ^= 1 << random.below(8),
        1 => bytes.truncate(start),
        2 => drop(bytes.drain(span)),
        3 => drop(bytes.splice(start..start, seed[span].repeat(1 + random.below(40)))),
        _ => drop(bytes.splice(start..start, INSERTS[random.below(INSERTS.len())].bytes())),
    }
    bytes
}

#[test]
fn every_parser_takes_its_seeds_and_their_mutants() {
    let (mut subject, random) = (Subject::new(), Seeded::new(1));
    for target in TARGETS {
        let seeds = target.seeds.iter().map(|seed| seed.as_bytes());
        let mutants = seeds.clone().cycle().take(MUTANTS_PER_TARGET).map(|seed| mutate(seed, &random));
        for input in seeds.map(Vec::from).chain(mutants) {
            println!("{}: {}", target.name, input.escape_ascii());
            (target.run)(&mut subject, &input);
        }
    }
}
