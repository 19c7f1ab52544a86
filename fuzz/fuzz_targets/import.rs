//! See [`creatura_fuzz::import`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    creatura_fuzz::import::feed(input);
});
