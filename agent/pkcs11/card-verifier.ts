import { type CardFiles, DESCRIPTOR, objectsIn, PRIVATE_VALUE } from './card-files.ts';
import type { Handle } from './types.ts';

/** Whether a descriptor has this label, as a DER string. */
function hasLabel(descriptor: Buffer | undefined, label: string): boolean {
  const bytes = Buffer.from(label);
  const length = bytes.length < 128 ? [bytes.length] : [0x81, bytes.length];
  return descriptor !== undefined && (label === '' || descriptor.includes(Buffer.from([0x0c, ...length, ...bytes])));
}

/** Whether a descriptor is as long as its DER header says. OpenSC passes over one that is not. */
function isWhole(der: Buffer | undefined): boolean {
  const first = der?.[1] ?? 0;
  const lengthBytes = first < 128 ? 0 : first & 3;
  if (!der || der.length <= 2 + lengthBytes) return false;
  return der.length >= 2 + lengthBytes + (lengthBytes === 0 ? first : der.readUIntBE(2, lengthBytes));
}

/** Checks OpenSC's copy of a SmartCard-HSM against the card, at a cost that does not grow with the card. */
export class CardVerifier {
  readonly #files: CardFiles;
  /** The card's files when OpenSC's copy was last known to match them. */
  #listed: number[];
  /** Each data object in OpenSC's copy, with its likely number on the card. */
  #objects: Map<Handle, { label: string; number: number | undefined }> | undefined;
  #outdated = false;
  #samples = 0;

  /** Make it as soon as OpenSC has read the card. It fails where the card or its reader cannot list files. */
  constructor(files: CardFiles) {
    this.#files = files;
    this.#listed = files.list();
  }

  /** Takes the objects that OpenSC found when it read the card, which it lists in the card's order. */
  learn(labelled: () => [Handle, string][]): void {
    const numbers = objectsIn(this.#listed);
    this.#objects ??= new Map(labelled().map(([handle, label], at) => [handle, { label, number: numbers[at] }]));
  }

  /** From now on, OpenSC's copy is not believed. */
  outdate(): void {
    this.#outdated = true;
  }

  /** Another program that uses the card logs this one out, so a lost login outdates the copy too. */
  isLoggedIn(): boolean {
    const loggedIn = this.#files.isLoggedIn();
    this.#outdated ||= !loggedIn;
    return loggedIn;
  }

  isCurrent(): boolean {
    if (!this.#outdated && this.isLoggedIn()) this.#expect([], []);
    return !this.#outdated;
  }

  /**
   * File ids are used again, so a program that stays logged in can change the card and leave its list as it was. This
   * looks at the last descriptor, which on most cards is the newest, and at one of the others in turn.
   */
  sample(): void {
    const numbers = objectsIn(this.#listed);
    if (!this.#objects || this.#outdated || numbers.length === 0) return;
    const labels = [...this.#objects.values()].map(({ label }) => label);
    for (const number of new Set([numbers.at(-1), numbers[this.#samples++ % numbers.length]])) {
      const descriptor = this.#files.read(DESCRIPTOR + (number ?? 0));
      this.#outdated ||= isWhole(descriptor) && !labels.some((label) => hasLabel(descriptor, label));
    }
  }

  /**
   * Runs OpenSC's `write`, and reads the object back. If the card did not keep it, this fails with the card's reason.
   * `write` gives null for an object that OpenSC stored but has no room to list.
   */
  create(label: string, value: Buffer, write: () => Handle | null): Handle {
    const [before, wasOutdated] = [objectsIn(this.#listed), this.#outdated];
    // After a failure, OpenSC's copy may have an object that the card lacks.
    this.#outdated = true;
    let handle: Handle | null | undefined;
    try {
      handle = write();
    } catch {
      // The card is asked for the reason below: OpenSC has one code for a full card and for much else.
    }
    const listed = this.#files.list();
    const added = objectsIn(listed)
      .filter((number) => !before.includes(number))
      .map((number) => ({ number, descriptor: this.#files.read(DESCRIPTOR + number) }));
    const own = added.find(({ descriptor }) => hasLabel(descriptor, label));
    if (handle && own && isWhole(own.descriptor) && this.#files.read(PRIVATE_VALUE + own.number)?.equals(value)) {
      this.#outdated = wasOutdated;
      this.#expect([own.number], [], listed);
      this.#objects?.set(handle, { label, number: own.number });
      return handle;
    }
    if (!this.#files.isLoggedIn()) throw new Error('CKR_USER_NOT_LOGGED_IN');
    for (const each of added)
      if (each === own || (each.descriptor && !isWhole(each.descriptor))) this.#files.discard(each.number);
    throw new Error(handle === null || this.#files.isFull(value.length) ? 'CKR_DEVICE_MEMORY' : 'CKR_DEVICE_ERROR');
  }

  /** Runs OpenSC's `destroy`, which goes by file id, only while the card has an object with that object's label. */
  destroy(handle: Handle, destroy: () => void): void {
    const object = this.#objects?.get(handle);
    if (!object) return destroy();
    const [before, wasOutdated] = [objectsIn(this.#listed), this.#outdated];
    this.#outdated = true;
    const from = Math.max(0, before.indexOf(object.number ?? -1));
    const isLabelled = (number: number): boolean => hasLabel(this.#files.read(DESCRIPTOR + number), object.label);
    if (![...before.slice(from), ...before.slice(0, from)].some(isLabelled)) throw new Error('CKR_DEVICE_ERROR');
    destroy();
    const listed = this.#files.list();
    const gone = before.find((number) => !objectsIn(listed).includes(number));
    if (gone === undefined) throw new Error('CKR_DEVICE_ERROR');
    this.#outdated = wasOutdated;
    this.#expect([], [gone], listed);
    this.#objects?.delete(handle);
  }

  /** Outdates the copy unless these objects are all that has changed. */
  #expect(added: number[], removed: number[], listed = this.#files.list()): void {
    const rest = (files: number[], without: number[]): string =>
      files
        .filter((file) => !without.includes(file - DESCRIPTOR))
        .toSorted((a, b) => a - b)
        .join();
    this.#outdated ||= rest(listed, added) !== rest(this.#listed, removed);
    this.#listed = listed;
  }
}
