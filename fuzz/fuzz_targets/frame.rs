//! See [`creatura_fuzz::frame`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    creatura_fuzz::frame::feed(input);
});
