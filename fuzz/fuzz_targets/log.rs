//! See [`creatura_fuzz::log`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    creatura_fuzz::log::feed(input);
});
