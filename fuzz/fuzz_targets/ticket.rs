//! See [`creatura_fuzz::ticket`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    creatura_fuzz::ticket::feed(input);
});
