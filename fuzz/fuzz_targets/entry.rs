//! See [`creatura_fuzz::entry`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    creatura_fuzz::entry::feed(input);
});
