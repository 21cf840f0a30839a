//! What a peer sends to a connected Virtual Interface.
#![no_main]

fn seeds() -> Vec<Vec<u8>> {
    // Recipes for a packet of each kind, at each level of reliability.
    let recipes = (0..10).flat_map(|kind| [kind, 3, 8, 8, 0, 4, 0, 0]);
    Vec::from_iter((0..3).map(|level| [level].into_iter().chain(recipes.clone()).collect()))
}

libfuzzer_sys::fuzz_target!(init: fabwatch_fuzz::plant(seeds), |input: &[u8]| {
    via::fuzz::packets(input);
});
