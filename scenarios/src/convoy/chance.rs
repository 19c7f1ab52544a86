//! The generator that the published figures depend on: Knuth's subtractive one, as .NET seeds it.

const MODULUS: i32 = i32::MAX;

pub(super) struct Chance {
    /// Slot 0 is unused.
    slots: [i32; 56],
    cursors: [usize; 2],
}

fn difference(a: i32, b: i32) -> i32 {
    let gap = a.wrapping_sub(b);
    if gap < 0 { gap.wrapping_add(MODULUS) } else { gap }
}

impl Chance {
    /// Its seed is `seed * times + plus`, in 32 bits that wrap.
    pub(super) fn new(seed: u32, times: u32, plus: u32) -> Self {
        let seed = seed.wrapping_mul(times).wrapping_add(plus).cast_signed();
        let mut slots = [0; 56];
        slots[55] = 161_803_398_i32.wrapping_sub(seed.saturating_abs());
        let (mut last, mut next) = (slots[55], 1);
        for slot in (1..55).map(|it| 21 * it % 55) {
            slots[slot] = next;
            (last, next) = (next, difference(last, next));
        }
        for slot in (0..4).flat_map(|_| 1..56) {
            slots[slot] = difference(slots[slot], slots[1 + (slot + 30) % 55]);
        }
        Self { slots, cursors: [0, 21] }
    }

    fn draw(&mut self) -> i32 {
        self.cursors = self.cursors.map(|it| it % 55 + 1);
        let [a, b] = self.cursors.map(|it| self.slots[it]);
        let drawn = if a.wrapping_sub(b) == MODULUS { MODULUS - 1 } else { difference(a, b) };
        self.slots[self.cursors[0]] = drawn;
        drawn
    }

    /// From 0 up to 1.
    pub(super) fn unit(&mut self) -> f64 {
        f64::from(self.draw()) * (1.0 / f64::from(MODULUS))
    }

    pub(super) fn below(&mut self, end: usize) -> usize {
        ((self.unit() * end as f64) as usize).min(end - 1)
    }
}

#[test]
fn seed_0_gives_the_known_numbers() {
    let mut chance = Chance::new(0, 1, 0);
    assert_eq!([(); 3].map(|()| chance.draw()), [1_559_595_546, 1_755_192_844, 1_649_316_166]);
}
