import { existsSync } from 'node:fs';
import { attempt, Fault } from '../../api/fault.ts';
import type { Token } from '../discovery/token.ts';
import type { PinContext } from '../pin/token-pin.ts';
import { pinsOf, pinsOnNode, updatePinFiles } from './pin-file.ts';

export interface NodePinsOptions extends Pick<PinContext, 'pins' | 'poolPins'> {
  pinFile: string;
  tokens: () => Token[];
  /** Whether every token on the node has been found. */
  isSettled: () => boolean;
}

/** An agent's use of the KMS plugin's PIN files. Only a person puts the PIN on a node, by making the file. */
export class NodePins {
  readonly #options: NodePinsOptions;

  constructor(options: NodePinsOptions) {
    this.#options = options;
  }

  /** The plugin depends on a running agent, so the agent must open whatever the plugin could open alone. */
  get context(): Pick<PinContext, 'pinsOnNode' | 'beforeRotation'> {
    return { pinsOnNode: () => this.#stored(), beforeRotation: (from, to) => this.#prepareRotation(from, to) };
  }

  update(): void {
    const { pinFile, pins, poolPins: pool, tokens, isSettled } = this.#options;
    if (!existsSync(pinFile) || tokens().some(({ isChangingPin }) => isChangingPin)) return;
    const secret = attempt(pins);
    const isOpenMember = ({ opened, provenPin }: Token): boolean =>
      opened !== undefined && provenPin !== undefined && (pool?.isMember(opened.tokenReplica.membership) ?? true);
    updatePinFiles(pinFile, {
      secret: secret instanceof Fault ? {} : secret,
      proven: this.#proven(),
      allOpen: isSettled() && tokens().every(isOpenMember),
      isHeld: (pin) => pool?.isHeld(pin) ?? false,
      isRetired: (pin) => pool?.isRetired(pin) ?? false,
    });
  }

  /** A node that could not open a key again without its agent must not come to depend on that key. */
  requireProvenPin(): void {
    if (this.#proven().some((pin) => this.#stored().includes(pin))) return;
    const fix = "make it, even empty, and the agent fills it in; if it does not, the agent's log says why";
    throw new Fault('PinMissing', `the node's PIN file, at pkcs11.nodePinFile, lacks the token's PIN; ${fix}`);
  }

  #prepareRotation(from: string, to: string): void {
    this.update();
    if (!existsSync(this.#options.pinFile) || [from, to].every((pin) => this.#stored().includes(pin))) return;
    const fix = 'finish the last rotation on that member, or forget it';
    throw new Fault(
      'Conflict',
      `the node's PIN files hold two PINs, and a member still has the one before last; ${fix}`,
    );
  }

  #stored(): string[] {
    return pinsOf(pinsOnNode(this.#options.pinFile));
  }

  #proven(): string[] {
    return this.#options.tokens().flatMap(({ provenPin }) => provenPin ?? []);
  }
}
