/**
 * A FAKE of a token's keyring, without the cryptography, which does not run in simulated time. Who may be given an
 * identity is decided by the product's own code.
 */
export class FakeKeyring {
  #token;
  #world;
  #onChange;

  constructor(token, world, onChange) {
    [this.#token, this.#world, this.#onChange] = [token, world, onChange];
  }

  get recipient() {
    return this.#token.recipient;
  }

  get identities() {
    return this.#token.identities ?? [];
  }

  get generations() {
    return this.#token.generations;
  }

  async retireFirstGeneration() {}

  async ensureKey() {
    if (this.recipient) return;
    this.#token.recipient = this.#world.newId();
    this.#onChange();
  }

  createIdentity(generation) {
    return this.accept([{ recipient: this.#world.newId(), sealed: this.recipient, generation }]);
  }

  async accept(shared) {
    const opened = shared.filter(({ sealed }) => sealed === this.recipient).map(({ recipient }) => recipient);
    if (opened.every((identity) => this.identities.includes(identity))) return;
    this.#token.identities = [...new Set([...this.identities, ...opened])];
    const named = shared.flatMap(({ recipient, generation }) => (generation ? [[recipient, generation]] : []));
    this.#token.generations = { ...Object.fromEntries(named), ...this.generations };
    this.#onChange();
  }

  async shareWith(sealed) {
    return this.identities.map((recipient) => ({ recipient, sealed, generation: this.generations?.[recipient] }));
  }
}
