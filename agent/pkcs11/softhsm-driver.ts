import { join } from 'node:path';
import { flush } from '../../platform/file-system.ts';
import { Driver } from './driver.ts';
import { foldersIn, isReadable, requireWritable, TOKEN_FILE, tokenDirOf } from './softhsm-config.ts';
import { TokenFolder } from './softhsm-folder.ts';
import type { Cryptoki, Handle, ModuleInfo } from './types.ts';

/**
 * SoftHSM, with each change on the disk before it is reported, and no search that silently lacks objects. A token in
 * its SQLite backend has no such files, and needs neither.
 */
export class SoftHsmDriver extends Driver {
  readonly #library: string;
  #tokenDir: string | undefined;
  /** By session. A token that was copied beside itself has two folders with one serial number. */
  readonly #folders = new Map<Handle, TokenFolder[]>();

  constructor(api: Cryptoki, library: string) {
    super(api);
    this.#library = library;
  }

  override initialise(): ModuleInfo | Promise<ModuleInfo> {
    this.#folders.clear();
    this.#tokenDir = tokenDirOf(this.#library);
    for (const folder of this.#readableFolders()) folder.repair();
    return super.initialise();
  }

  override open(slot: Handle): Handle {
    const { serial } = this.slot(slot);
    const folders = serial ? this.#readableFolders().filter((folder) => folder.hasSerial(serial)) : [];
    for (const folder of folders) folder.requireWritable();
    const session = super.open(slot);
    this.#folders.set(session, folders);
    return session;
  }

  override close(session: Handle): void {
    this.#folders.delete(session);
    super.close(session);
  }

  override initToken(slot: Handle, soPin: string, label: string): void {
    if (this.#tokenDir !== undefined) requireWritable(this.#tokenDir);
    super.initToken(slot, soPin, label);
    if (this.#tokenDir !== undefined) flush(this.#tokenDir);
  }

  override login(session: Handle, user: 'user' | 'so', pin: string): void {
    this.#around(session, 'rewriting', () => super.login(session, user, pin));
    for (const folder of this.#of(session)) folder.flushNewest();
  }

  override initPin(session: Handle, pin: string): void {
    this.#around(session, 'rewriting', () => super.initPin(session, pin));
  }

  override setPin(session: Handle, from: string, to: string): void {
    this.#around(session, 'rewriting', () => super.setPin(session, from, to));
  }

  override find(session: Handle, what: 'data' | 'keys' | 'everything'): Handle[] {
    const found = super.find(session, what);
    for (const folder of this.#of(session)) folder.requireReadable();
    return found;
  }

  override create(session: Handle, label: string, value: Buffer): Handle {
    return this.#around(session, 'creating', () => super.create(session, label, value));
  }

  override generateKeyPair(session: Handle, id: Buffer, signingLabel?: string): void {
    this.#around(session, 'creating', () => super.generateKeyPair(session, id, signingLabel));
  }

  override destroy(session: Handle, object: Handle): void {
    super.destroy(session, object);
    for (const folder of this.#of(session)) folder.flush([]);
  }

  #of(session: Handle): TokenFolder[] {
    return this.#folders.get(session) ?? [];
  }

  #around<T>(session: Handle, care: 'creating' | 'rewriting', call: () => T): T {
    return this.#of(session).reduce((inner, folder) => () => folder[care](inner), call)();
  }

  /** Other users' tokens may be beside ours. */
  #readableFolders(): TokenFolder[] {
    return (this.#tokenDir === undefined ? [] : foldersIn(this.#tokenDir))
      .filter((path) => isReadable(path) && isReadable(join(path, TOKEN_FILE)))
      .toSorted()
      .map((path) => new TokenFolder(path));
  }
}
