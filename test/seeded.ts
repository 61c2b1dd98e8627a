/** Numbers in [0, 1) that a seed fixes: a Weyl sequence through MurmurHash3's finaliser. */
export function seeded(seed) {
  let state = Math.imul(seed, 0x2c1b3c6d) >>> 0;
  return () => {
    let bits = (state = (state + 0x9e3779b9) >>> 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };
}

/** Choices drawn from `random`, which gives numbers in [0, 1). */
export class Dice {
  constructor(random) {
    this.random = random;
  }

  below = (limit) => Math.floor(this.random() * limit);
  between = (low, high) => low + this.below(high - low + 1);
  pick = (items) => items[this.below(items.length)];
  chance = (probability) => probability > 0 && this.random() < probability;
}
